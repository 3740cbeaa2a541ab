"""What `evaluate` and `tune` share: their options, their data, and how findings are shown."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from app.cli.shared import open_store, progress_bar, say
from app.data.errors import InvalidInput
from app.files.options import ReadOptions

if TYPE_CHECKING:
    from rich.table import Table

    from app.data.feedback import TrainingData
    from app.evaluation.experiment import Experiment, Plan
    from app.evaluation.findings import Comparison
    from app.evaluation.tables import Cell, Section
    from app.settings import Settings


def _share(value: float) -> float:
    if not 0 < value < 1:
        raise BadParameter("give a share between 0 and 1, such as 0.2")
    return value


def _page(path: Path | None) -> Path | None:
    """Checked before the work, which may be long."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise BadParameter("name a file that ends in .html")
    if path and not path.parent.is_dir():
        raise BadParameter(f"there is no folder {path.parent}")
    return path


Split = Literal["random", "k-fold", "latest"]
FileArgument = Annotated[
    Path | None,
    Argument(help="Ratings or events, in any form that import reads. Without it, the database."),
]
KindOption = Annotated[Literal["ratings", "events"], Option(help="What the file holds.")]
SplitOption = Annotated[
    Split | None,
    Option(help="latest: the last rows of each user."),
]
ShareOption = Annotated[float, Option(help="For random and latest.", callback=_share)]
FoldsOption = Annotated[
    int | None, Option(help="For k-fold.", min=2, max=100, show_default="evaluate: 5, tune: 3")
]
SeedOption = Annotated[int, Option(help="Seeds the split.", min=0)]
MinRatingsOption = Annotated[int, Option(help="Leave out users and items with fewer.", min=0)]
LengthOption = Annotated[int, Option("--k", "-k", help="The length of lists.", min=1, max=1000)]
RelevantOption = Annotated[
    float | None,
    Option(help="The lowest rating that counts as relevant.", show_default="4 of 5, 8 of 10"),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
ReportOption = Annotated[
    Path | None, Option(help="Also write a page with charts.", metavar="FILE.html", callback=_page)
]


def chosen_split(split: Split | None, folds: int | None, default: Split) -> Split:
    if folds and split not in (None, "k-fold"):
        raise InvalidInput(f"--folds is for the k-fold split, not for {split}.")
    return split or ("k-fold" if folds else default)


def load_experiment(
    file: Path | None, test: Path | None, options: ReadOptions, plan: "Plan", settings: "Settings"
) -> "Experiment":
    from app.evaluation.experiment import Experiment
    from app.scoring.jit import limit_threads

    limit_threads(settings.threads)
    if test and not file:
        raise InvalidInput("--test needs the training file too: give it as the first argument.")
    data, *given = _read([file, test] if test else [file], options) if file else _stored(settings)
    return Experiment(data, plan, *given)


def _read(files: list[Path], options: ReadOptions) -> "list[TrainingData]":
    from app.files.training import read_training_data

    return read_training_data(files, options)


def _stored(settings: "Settings") -> "list[TrainingData]":
    from app.store.histories import read_training_data

    with closing(open_store(settings)) as store, progress_bar() as progress:
        return [read_training_data(store, progress)]


def show(
    findings: "Comparison",
    experiment: "Experiment",
    files: list[Path | None],
    as_json: bool,
    report: Path | None,
) -> None:
    if as_json:
        print(findings.model_dump_json(indent=2))
    else:
        _print_tables(findings)
    if report:
        from app.evaluation.report import report_page

        source = " and ".join(file.name for file in files if file) or "The database"
        page = report_page(findings, experiment.data, source)
        try:
            report.write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise InvalidInput(f"Cannot write {report}: {error.strerror}.") from None
        say(f"Wrote {report}")


def _print_tables(findings: "Comparison") -> None:
    from rich.console import Console

    from app.evaluation.tables import LEGEND, sections_of

    console = Console(markup=False, highlight=False, emoji=False)
    for section in sections_of(findings):
        console.print(section.title, style="bold")
        console.print(section.about)
        if section.rows:
            table = _table(section, " ")
            wide = console.measure(table, options=console.options.update_width(10_000)).maximum
            console.print(table if wide <= console.width else _table(section, "\n"))
        for note in section.notes:
            console.print(note)
        for warning in section.warnings:
            console.print(warning, style="yellow")
        console.print()
    console.print(LEGEND, style="dim")


def _table(section: "Section", before_margin: str) -> "Table":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    def text(cell: "Cell") -> Text:
        value = (f"*{cell.text}", "bold") if cell.best else cell.text
        return Text.assemble(value, (cell.margin and before_margin + cell.margin, "dim"))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, column in enumerate(section.columns):
        table.add_column(column, justify="right" if place else "left", overflow="fold")
    for row in section.rows:
        table.add_row(*map(text, row))
    return table
