"""The column of ratings, and what values outside the scale may really be."""

from functools import partial

from app.data.errors import Fix
from app.data.feedback import Kind, RatingRange
from app.files.advice import Advice, advise
from app.files.columns import as_events
from app.files.reader import Reading, RowCheck, Values

# These are guesses.
_UNRATED = (0, -1)  # what sites write for "not rated"
_USUAL_TOPS = (5, 10, 20, 100)  # of a scale
_STRAY_SHARE = 0.002  # so few values outside the scale are slips, and no reason to widen it
_MIN_DISTINCT_COUNTS, _COUNTS_TAIL = 3, 4  # beyond the scale; the highest count over the median


def rating_values(file: Reading, scale: RatingRange | None) -> tuple[Values, list[RowCheck]]:
    """For `Reading.load`. Without a scale, any number will do."""
    value = "try_cast(if(contains(rating, '_'), NULL, replace(rating, ',', '.')) AS DOUBLE)"
    values = {"kind": f"{Kind.RATING.value}::UTINYINT", "value": value}
    if file.options.unrated is not None:
        values["dropped"] = f"{value} = '{file.options.unrated}'::DOUBLE"
    checks = [RowCheck("rating", "value IS NULL OR NOT isfinite(value)", "must be a number")]
    if file.source.separator != ";":
        fails = r"contains(rating, ',') AND regexp_full_match(rating, '-?[1-9]\d*,\d{3}')"
        checks.append(RowCheck("rating", fails, "could be thousands or decimals; drop the comma"))
    if scale:
        fails = f"value NOT BETWEEN '{scale[0]}'::DOUBLE AND '{scale[1]}'::DOUBLE"
        message = f"is outside the scale {scale}"
        checks.append(RowCheck("rating", fails, message, partial(_advice, file, scale)))
    return values, checks


def _advice(file: Reading, scale: RatingRange, fault: int) -> Advice | None:
    numbers = "FROM rows WHERE isfinite(value)"
    total, lowest, highest, middle, distinct_above, lowest_positive, others_below = file.one(f"""
        SELECT count(*), min(value), max(value), approx_quantile(value, 0.5) FILTER (value > 0),
            count(DISTINCT value) FILTER (value > {scale.highest}), min(value) FILTER (value > 0),
            count(DISTINCT value) FILTER (value <= 0) - 1 {numbers}""")
    if distinct_above >= _MIN_DISTINCT_COUNTS and highest >= _COUNTS_TAIL * (middle or highest):
        return advise(
            f"The values run up to {highest:g}, and most are far lower, so they look like counts "
            "of orders or plays. Those go in as events: {}.",
            as_events(file.source.table, file.source.chosen, file.options),
        )

    widened = _scale_fix(scale, lowest, highest)
    # Beside nothing but 1, a 0 or a -1 is a thumb down.
    may_be_unrated = lowest in _UNRATED and lowest < scale.lowest and not others_below
    if may_be_unrated and highest > 1 and file.options.unrated is None:
        narrower = _scale_fix(scale, lowest_positive, highest)
        is_enough = scale.lowest <= lowest_positive and highest <= scale.highest
        skip = Fix(
            "unrated", [f"{lowest:g}"], {} if is_enough else {narrower.option: narrower.choices[0]}
        )
        text = (
            f'The ratings run from {lowest:g} to {highest:g}, but {lowest:g} may mean "not rated".'
        )
        if lowest < 0:  # no scale has just one negative step
            return advise(text + " Skip just those rows with {}.", skip)
        return advise(text + " Skip just those with {}. If it is a rating, set {}.", skip, widened)

    if file.one(f"SELECT count(*) FROM rows WHERE fault = {fault}")[0] <= _STRAY_SHARE * total:
        return None
    text = f"The ratings run from {lowest:g} to {highest:g}."
    return advise(text + " If they are right, widen the scale with {}.", widened)


def _scale_fix(scale: RatingRange, lowest: float, highest: float) -> Fix:
    """It holds the present scale, so that stored ratings stay within it."""
    top = next((top for top in _USUAL_TOPS if top >= highest), highest)
    wider = scale.joined(RatingRange(lowest, top if highest > scale.highest else highest))
    return Fix("PREDILECT_RATING_SCALE", [f"{wider.lowest:.15g},{wider.highest:.15g}"])
