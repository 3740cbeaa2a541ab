"""The `predilect` command."""

from typing import Annotated

from typer import Exit, Option, Typer

from app.cli.evaluate import evaluate
from app.cli.serve import serve, worker
from app.cli.shared import say
from app.cli.train import train
from app.cli.transfer import export, import_
from app.cli.tune import tune
from app.data.collector import collect_less_often
from app.data.errors import PredilectError

cli = Typer(
    help="A self-hosted recommendation service. Settings come from PREDILECT_* variables or .env.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("predilect"))
        raise Exit


@cli.callback()
def _options(
    _version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


cli.command()(serve)
cli.command("import")(import_)
cli.command()(export)
cli.command()(train)
cli.command()(worker)
cli.command()(evaluate)
cli.command()(tune)


def main() -> None:
    collect_less_often()
    try:
        cli()
    except PredilectError as error:
        say(f"Error: {error.detail}")
        for location, message in error.problems:
            say(f"  {location}: {message}")
        raise SystemExit(1) from None
    except OSError as error:
        say(f"Error: {error}")
        raise SystemExit(1) from None
