"""`evaluate`: models beside the baselines, on the same held-out rows."""

from collections.abc import Sequence

from app.data.progress import Progress, quiet
from app.evaluation.contenders import BASELINES, Contender
from app.evaluation.experiment import DataSummary, Experiment
from app.evaluation.findings import Comparison, results_of
from app.evaluation.trials import run_trials, warm_up


def compare(
    experiment: Experiment, contenders: Sequence[Contender], progress: Progress = quiet
) -> Comparison:
    """Fits run one at a time, so that their times are what training would take."""
    folds = [experiment.given] if experiment.given else experiment.folds()
    contenders = experiment.suited(contenders)
    for contender in contenders:
        progress(f"preparing {contender.name}", 0)
        warm_up(contender, folds[0])
    baselines = experiment.suited([Contender(name) for name in BASELINES])
    trials = run_trials(contenders + baselines, folds, experiment.catalogue, progress)
    if trials[0].failure and all(trial.failure for trial in trials[: len(contenders)]):
        raise trials[0].failure
    return Comparison(
        data=DataSummary.of(experiment.data),
        test=experiment.describe(folds),
        results=results_of(trials),
    )
