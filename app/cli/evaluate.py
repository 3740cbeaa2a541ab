"""`evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from app.cli import experiment as shared
from app.cli import transfer as reading
from app.cli.shared import progress_bar
from app.data.errors import InvalidInput
from app.files.options import ReadOptions


def evaluate(
    file: shared.FileArgument = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A model, relevance (the list ranker) or all. Repeat it to compare. "
            "Settings follow a colon: bias-svd:factors=50,epochs=40",
            show_default="the model in use, and relevance",
        ),
    ] = None,
    test: Annotated[Path | None, Option(help="Score on this file, in place of a split.")] = None,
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
    """Compare models and baselines on held-out rows: by default, a random fifth."""
    from app.evaluation.compare import compare
    from app.evaluation.contenders import RANKER, Contender, parse_contenders
    from app.evaluation.experiment import Plan
    from app.settings import load_settings

    if test and (split or folds):
        raise InvalidInput("--test takes the place of --split and --folds. Give one or the other.")
    settings, asked = load_settings(), parse_contenders(models or [])
    split = shared.chosen_split(split, folds, "random")
    plan = Plan(split, test_share, folds or 5, seed, k, relevant_from, min_ratings)
    options = ReadOptions(
        kind, columns, header, encoding, event_type, date_order, keep_ids, skip_invalid
    )
    experiment = shared.load_experiment(file, test, options, plan, settings)
    in_use = [Contender(settings.model, settings.model_params), Contender(RANKER)]
    with progress_bar() as progress:
        findings = compare(experiment, asked or in_use, progress)
    shared.show(findings, experiment, [file, test], as_json, report)
