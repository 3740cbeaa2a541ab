"""`tune`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from app.cli import experiment as shared
from app.cli import transfer as reading
from app.cli.shared import progress_bar
from app.files.options import ReadOptions


def tune(
    file: shared.FileArgument = None,
    model: Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A model, or relevance (the list ranker). "
            "Settings to hold fixed follow a colon: bias-svd:epochs=40",
            show_default="the model in use",
        ),
    ] = None,
    grid: Annotated[
        list[str] | None,
        Option(
            "--grid",
            "-g",
            metavar="NAME=VALUES",
            help="A setting and the values to try: factors=50,100. Repeat it for more settings.",
            show_default="the model's own",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            help="rmse, mae, ndcg, graded_ndcg, precision, recall, f1 or coverage.",
            show_default="rmse; ndcg for relevance",
        ),
    ] = None,
    test: Annotated[Path | None, Option(help="Then score the winner on this file.")] = None,
    kind: shared.KindOption = "ratings",
    k: shared.LengthOption = 10,
    relevant_from: shared.RelevantOption = None,
    as_json: shared.JsonOption = False,
    report: shared.ReportOption = None,
    split: shared.SplitOption = None,
    test_share: shared.ShareOption = 0.2,
    folds: shared.FoldsOption = None,
    seed: shared.SeedOption = 0,
    min_ratings: shared.MinRatingsOption = 0,
    columns: reading.ColumnsOption = None,
    header: reading.HeaderOption = None,
    encoding: reading.EncodingOption = None,
    event_type: reading.EventTypeOption = None,
    date_order: reading.DateOrderOption = None,
    keep_ids: reading.KeepIdsOption = False,
    skip_invalid: reading.SkipInvalidOption = False,
) -> None:
    """Search a model's settings by cross-validation, and print the best for .env."""
    from app.evaluation.contenders import RANKER, Contender, parse_setting
    from app.evaluation.experiment import Plan
    from app.evaluation.search import search
    from app.evaluation.tables import RANKER_TUNES_ITSELF
    from app.settings import load_settings

    settings, asked = load_settings(), Contender.parse(model) if model else None
    values = dict(map(parse_setting, grid or []))
    split = shared.chosen_split(split, folds, "k-fold")
    plan = Plan(split, test_share, folds or 3, seed, k, relevant_from, min_ratings)
    options = ReadOptions(
        kind, columns, header, encoding, event_type, date_order, keep_ids, skip_invalid
    )
    experiment = shared.load_experiment(file, test, options, plan, settings)
    in_use = Contender(settings.model, settings.model_params)
    base = asked or (in_use if experiment.suits(in_use) else Contender(RANKER))
    if base is in_use:  # its settings hold, except those of the grid
        values = values or base.settings().grid
    with progress_bar() as progress:
        findings = search(experiment, base, values, metric, progress)
    shared.show(findings, experiment, [file, test], as_json, report)
    if not as_json:
        lines = ["The best settings, for .env:", *findings.env]
        print("", *(lines if findings.env else [RANKER_TUNES_ITSELF]), sep="\n")
