"""The `predilect` command."""

from typer import Typer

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
