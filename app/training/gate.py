"""The gate, which keeps automatic retraining from replacing a sound version with a bad one."""

from app.training.details import ReportCard, Verdict

# The gate runs at every retraining, so it asks for more evidence than a report card's summary
# does, and for a loss that users would notice. The shares are guesses.
STANDARD_ERRORS = 3
RMSE_SHARE, NDCG_SHARE = 0.02, 0.1
# An older live version is stale, which is worse than a poor score. Holds end then too.
MAX_LIVE_AGE_MS = 7 * 86_400_000


def held_back_because(
    candidate: ReportCard, live: ReportCard, live_age_ms: int = 0, *, asked: bool = False
) -> str | None:
    """Why `candidate` should not be served, or None. A run that someone asked for always is.

    Each card is read against its own baselines, since the two were scored on different rows.
    A live version that had too little data to be judged is not known to be sound.
    """
    if asked or is_stale(live_age_ms):
        return None
    lists, ratings = _verdicts(candidate)
    live_lists, live_ratings = _verdicts(live)
    if "worse" in (live_lists, live_ratings):
        return None
    if lists == "worse" and live_lists != "unknown":
        return candidate.about_lists(lists)
    if ratings == "worse" and live_ratings != "unknown":
        return candidate.about_ratings(ratings)
    return None


def is_stale(live_age_ms: int) -> bool:
    return live_age_ms > MAX_LIVE_AGE_MS


def _verdicts(card: ReportCard) -> tuple[Verdict, Verdict]:
    return (
        card.lists_verdict(STANDARD_ERRORS, NDCG_SHARE),
        card.ratings_verdict(STANDARD_ERRORS, RMSE_SHARE),
    )
