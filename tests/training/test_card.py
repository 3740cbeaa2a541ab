import pytest

from app.training.details import ReportCard
from app.training.gate import held_back_because

SOUND = ReportCard(
    rmse=0.8,
    biases_only_rmse=0.9,
    rmse_difference_error=0.005,
    held_out_ratings=5000,
    rating_users=1000,
    ndcg_at_10=0.21,
    most_popular_ndcg_at_10=0.1,
    ndcg_difference_error=0.005,
    list_users=900,
    coverage=0.3,
)


def card(**changes):
    return SOUND.model_copy(update=changes)


@pytest.mark.parametrize(
    ("scored", "words"),
    [
        (SOUND, "Lists beat your bestsellers by 2.1 times. Predicted ratings have 11.1% less"),
        (card(ndcg_at_10=0.105), "No clear difference shows between lists"),
        (card(ndcg_at_10=0.05), "Lists are worse"),
        (card(most_popular_ndcg_at_10=0), "Lists beat your bestsellers (NDCG@10 0.210"),
        (card(rmse=1.0), "worse than biases alone"),
        (card(list_users=5), "too little data to judge lists"),
        (ReportCard(), "too little data to tell"),
    ],
)
def test_the_summary_says_what_the_scores_show(scored, words):
    assert words in scored.summary


def test_a_card_survives_json_and_carries_its_summary():
    assert SOUND.model_dump()["summary"] == SOUND.summary
    assert ReportCard.model_validate_json(SOUND.model_dump_json()) == SOUND


def test_a_clearly_worse_version_is_held_back():
    assert "RMSE 1.000 against 0.900" in held_back_because(card(rmse=1.0), SOUND)
    assert "bestsellers" in held_back_because(card(ndcg_at_10=0.05), SOUND)


@pytest.mark.parametrize(
    ("candidate", "live"),
    [
        pytest.param(card(rmse=0.89, ndcg_at_10=0.11), SOUND, id="above the baselines"),
        pytest.param(card(rmse=1.0, rmse_difference_error=0.05), SOUND, id="within noise"),
        pytest.param(card(rmse=0.905, rmse_difference_error=1e-4), SOUND, id="a trifling loss"),
        pytest.param(card(rmse=2.0, rating_users=8), SOUND, id="few users"),
        pytest.param(card(rmse=1.0), card(ndcg_at_10=0.01), id="the live one is unsound"),
        pytest.param(card(rmse=1.0), ReportCard(), id="the live one was never judged"),
    ],
)
def test_other_versions_are_served(candidate, live):
    assert held_back_because(candidate, live) is None
