"""The `predilect` command. Only the module of the command that runs is imported."""

import pkgutil
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated

from typer import Exit, Option, Typer

from app.data.errors import PredilectError
from app.service.process import collect_less_often

# Each command's function in `app.cli`, and its help.
COMMANDS = {
    "serve": ("serve:serve", "Serve the API and the dashboard, and retrain in the background."),
    "import": ("transfer:import_", "Load ratings, events or items from a file."),
    "export": ("transfer:export", "Write ratings, events, items or every user's list to a file."),
    "train": ("train:train", "Train and publish one version, and print its report card."),
    "worker": ("train:worker", "Do all the training. The servers take over again when it stops."),
    "evaluate": ("experiments:evaluate", "Compare models and baselines on held-out rows."),
    "tune": ("experiments:tune", "Search a model's settings, and print the best for .env."),
}


def _show_version(asked: bool) -> None:
    if asked:
        print(metadata.version("predilect"))
        raise Exit


def _options(
    _version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def build_cli(arguments: Sequence[str]) -> Typer:
    cli = Typer(
        help="A self-hosted recommendation service. Settings come from PREDILECT_* or .env.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name, (function, help) in COMMANDS.items():
        is_named = name in arguments  # the others are only listed in the help
        command = pkgutil.resolve_name(f"app.cli.{function}") if is_named else lambda: None
        cli.command(name, help=help)(command)
    return cli


def main() -> None:
    collect_less_often()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        build_cli(sys.argv[1:])()
    except PredilectError as error:
        places = (f"  {location}: {message}" for location, message in error.problems)
        print(f"Error: {error.detail}", *places, sep="\n", file=sys.stderr)
        raise SystemExit(1) from None
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
