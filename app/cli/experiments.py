"""The commands `evaluate` and `tune`."""

from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Argument, BadParameter, Option

from app.cli.shared import FileOptions, open_store, progress_bar, say, with_option_groups
from app.data.errors import InvalidInput
from app.data.metrics import METRICS
from app.experiments.comparison import Comparison, compare, search
from app.experiments.experiment import Experiment, Plan, Split
from app.experiments.tables import LEGEND, Cell, Section, sections_of
from app.experiments.trials import RANKER, ModelSpec, parse_setting, parse_specs
from app.files.feedback import read_training_files
from app.files.options import ReadOptions
from app.kernels.jit import limit_threads
from app.settings import Settings, load_settings
from app.store.histories import read_training_data
lazy from app.experiments.report import report_page  # Matplotlib is slow to load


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


@dataclass(frozen=True)
class ExperimentOptions:
    file: Annotated[
        Path | None,
        Argument(help="Ratings or events, in any form that import reads. Or else the database."),
    ] = None
    test: Annotated[Path | None, Option(help="Score on this file; tune scores its winner.")] = None
    kind: Annotated[Literal["ratings", "events"], Option(help="What the file holds.")] = "ratings"
    k: Annotated[int, Option("--k", "-k", help="The length of lists.", min=1, max=1000)] = 10
    relevant_from: Annotated[
        float | None,
        Option(help="The lowest rating that counts as relevant.", show_default="4 of 5, 8 of 10"),
    ] = None
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False
    report: Annotated[
        Path | None,
        Option(help="Also write a page with charts.", metavar="FILE.html", callback=_page),
    ] = None
    split: Annotated[
        Split | None,
        Option(
            help="latest: each user's last rows. time: the log's last rows, replayed in order.",
            show_default="evaluate: random, tune: k-fold",
        ),
    ] = None
    test_share: Annotated[float, Option(help="For all splits but k-fold.", callback=_share)] = 0.2
    folds: Annotated[
        int | None, Option(help="For k-fold.", min=2, max=100, show_default="evaluate: 5, tune: 3")
    ] = None
    seed: Annotated[int, Option(help="Seeds the split.", min=0)] = 0
    min_ratings: Annotated[int, Option(help="Leave out users and items with fewer.", min=0)] = 0

    def plan(self, usual_split: Split, usual_folds: int) -> Plan:
        if self.folds and self.split not in (None, "k-fold"):
            raise InvalidInput(f"--folds is for the k-fold split, not for {self.split}.")
        split = self.split or ("k-fold" if self.folds else usual_split)
        folds = self.folds or usual_folds
        return Plan(
            split, self.test_share, folds, self.seed, self.k, self.relevant_from, self.min_ratings
        )


_MODELS = Option(
    "--model",
    "-m",
    metavar="MODEL",
    help="A model, relevance (the list ranker) or all. Repeat it to compare. "
    "Settings follow a colon: bias-svd:factors=50,epochs=40",
    show_default="the model in use, and relevance",
)
_MODEL = Option(
    "--model",
    "-m",
    metavar="MODEL",
    help="A rating model. Settings to hold fixed follow a colon: bias-svd:epochs=40",
    show_default="the model in use",
)
_GRID = Option(
    "--grid",
    "-g",
    metavar="NAME=VALUES",
    help="A setting and the values to try: factors=50,100. Repeat it for more settings.",
    show_default="the model's own",
)


@with_option_groups
def evaluate(
    options: ExperimentOptions,
    reading: FileOptions,
    models: Annotated[list[str] | None, _MODELS] = None,
) -> None:
    if options.test and (options.split or options.folds):
        raise InvalidInput("--test takes the place of --split and --folds. Give one or the other.")
    settings, asked = load_settings(), parse_specs(models or [])
    experiment = _load(options, reading, options.plan("random", 5), settings)
    in_use = [ModelSpec(settings.model, settings.model_params), ModelSpec(RANKER)]
    with progress_bar() as progress:
        comparison = compare(experiment, asked or in_use, progress)
    _show(comparison, experiment, options)


@with_option_groups
def tune(
    options: ExperimentOptions,
    reading: FileOptions,
    model: Annotated[str | None, _MODEL] = None,
    grid: Annotated[list[str] | None, _GRID] = None,
    metric: Annotated[str, Option(help=f"One of {', '.join(METRICS)}.")] = "rmse",
) -> None:
    settings = load_settings()
    values = dict(map(parse_setting, grid or []))
    if model:
        base = ModelSpec.parse(model)
    else:  # the settings in use hold, except those of the grid
        base = ModelSpec(settings.model, settings.model_params)
        values = values or settings.rating_model().grid
    experiment = _load(options, reading, options.plan("k-fold", 3), settings)
    with progress_bar() as progress:
        tuning = search(experiment, base, values, metric, progress)
    _show(tuning, experiment, options)
    if not options.as_json:
        print("", "The best settings, for .env:", *tuning.env, sep="\n")


def _load(
    options: ExperimentOptions, reading: FileOptions, plan: Plan, settings: Settings
) -> Experiment:
    limit_threads(settings.threads)
    if options.file:
        files = [options.file, options.test] if options.test else [options.file]
        data, *test = read_training_files(files, ReadOptions(options.kind, **asdict(reading)))
        return Experiment(data, plan, *test)
    if options.test:
        raise InvalidInput("--test needs the training file too: give it as the first argument.")
    with closing(open_store(settings)) as store, progress_bar() as progress:
        return Experiment(read_training_data(store, progress), plan)


def _show(comparison: Comparison, experiment: Experiment, options: ExperimentOptions) -> None:
    if options.as_json:
        print(comparison.model_dump_json(indent=2))
    else:
        _print_tables(comparison)
    if options.report:
        names = [file.name for file in (options.file, options.test) if file]
        page = report_page(comparison, experiment.data, " and ".join(names) or "The database")
        try:
            options.report.write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise InvalidInput(f"Cannot write {options.report}: {error.strerror}.") from None
        say(f"Wrote {options.report}")


def _print_tables(comparison: Comparison) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for section in sections_of(comparison):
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


def _table(section: Section, before_margin: str) -> Table:
    def text(cell: Cell) -> Text:
        value = (f"*{cell.text}", "bold") if cell.best else cell.text
        return Text.assemble(value, (cell.margin and before_margin + cell.margin, "dim"))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, column in enumerate(section.columns):
        table.add_column(column, justify="right" if place else "left", overflow="fold")
    for row in section.rows:
        table.add_row(*map(text, row))
    return table
