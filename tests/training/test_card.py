import pytest

from app.training.details import ReportCard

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
        (card(trending_ndcg_at_10=0.4), "Lists are worse than what is trending"),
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
