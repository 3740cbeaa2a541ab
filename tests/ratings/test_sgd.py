import numpy as np
import pytest

from app.data.errors import TrainingFailed
from app.ratings.models.classic.factors import counts_of
from app.ratings.models.classic.sgd import BiasSVD, FunkSVD
from app.ratings.models.classic.sgd_kernels import (
    BIAS,
    BIAS_SHRINK,
    RATE,
    SHRINK,
    SLOPE_PENALTY_FACTOR,
    partition,
)
from app.ratings.models.classic.svdpp import SVDpp, TimeSVDpp
from app.ratings.models.registry import build_model
from tests.ratings.served import (
    TEST,
    TRAIN,
    error_of,
    on_one_thread_and_three,
    predictions,
    rmse,
    rows,
    serve,
)
from tests.synthetic import synthetic_ratings

OVERFITTING = {"learning_rate": 0.03, "penalty": 0, "epochs": 60}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("app.ratings.models.classic.sgd_kernels.MIN_BLOCK_ROWS", 1000)
    monkeypatch.setattr("app.ratings.models.classic.als.TASK_ROWS", 1000)


def reference_sweep(descent):
    """The update rules in plain NumPy, on the descent's own arrays."""
    users, starts, ends, items, targets = descent.blocks.batches
    (vectors, terms), drift, squares = descent.items, descent.drift, 0
    for user, start, end in zip(users, starts, ends, strict=True):
        span, rated = slice(start, end), items[start:end]
        p, own = descent.users.vectors[user], descent.users.terms[user]
        slope, lean = (side[user] for side in drift.slopes) if drift else (p * 0, own * 0)
        offsets = drift.offsets[span] if drift else np.zeros(len(rated))
        q, now = vectors[rated], p + offsets[:, None] * slope
        errors = targets[span] - own[BIAS] - offsets * lean[BIAS] - terms[rated, BIAS]
        errors -= (now * q).sum(axis=1) + (
            drift.effects[drift.slots[span], 0].sum(1) if drift else 0
        )
        squares += errors @ errors

        rates = np.minimum(terms[rated, RATE], 1 / (1 + p @ p))
        vectors[rated] += (rates * errors)[:, None] * now - terms[rated, SHRINK, None] * q
        shrunk = terms[rated, BIAS_SHRINK] * terms[rated, BIAS]
        terms[rated, BIAS] += descent.biased * rates * errors - shrunk
        for slots, error, rate in zip(
            drift.slots[span] if drift else (), errors, rates, strict=False
        ):
            steps = np.array([rate, own[RATE] / (1 + own[RATE] * len(rated))])
            biases, penalties = drift.effects[slots].T
            drift.effects[slots, 0] = (biases + steps * error) / (1 + steps * penalties)

        design = np.column_stack([q, np.full(len(q), descent.biased)])
        gradients = np.array([errors, errors * offsets]) @ design
        steps = gradients / (1 / own[RATE] + (gradients**2).sum() / (errors @ errors))
        pulls = np.minimum(
            np.outer([1, SLOPE_PENALTY_FACTOR], len(rated) * own[[SHRINK, BIAS_SHRINK]]), 1
        )
        centre = 0 if descent.centres is None else descent.centres[user]
        p += steps[0, :-1] - pulls[0, 0] * (p - centre)
        slope += steps[1, :-1] - pulls[1, 0] * slope
        own[BIAS] += steps[0, -1] - pulls[0, 1] * own[BIAS]
        lean[BIAS] += steps[1, -1] - pulls[1, 1] * lean[BIAS]
    return np.sqrt(squares / len(items))


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("kind", [FunkSVD, BiasSVD, SVDpp, TimeSVDpp])
def test_an_epoch_matches_numpy(kind, batch_size):
    model = kind(factors=20, init_std=0.2, shuffle=False, batch_size=batch_size)
    ours, plain = (model.start(synthetic_ratings(500, 50, 40)) for _ in range(2))
    for descent in ours, plain:
        descent.learn(descent.blocks, 0)
    assert ours.sweep(ours.blocks, True) == pytest.approx(reference_sweep(plain), 1e-4)
    for found, expected in zip(ours.learned, plain.learned, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.usefixtures("small_blocks")
def test_an_epoch_takes_each_row_once_and_a_turn_shares_no_user_or_item():
    data, rng = TRAIN, np.random.default_rng(0)
    blocks = partition(data, data.values, counts_of(data)[1], 8, rng)
    users, starts, ends, items, targets = blocks.batches
    assert set(ends - starts) == set(range(1, 9))
    np.testing.assert_array_equal(np.sort(blocks.sources), np.arange(len(data)))
    users = np.repeat(users, ends - starts)
    for ordered_targets, column in (users, data.users), (items, data.items), (targets, data.values):
        np.testing.assert_array_equal(ordered_targets, column[blocks.sources])
    assert np.mean(np.diff(blocks.sources) > 0) == pytest.approx(0.5, abs=0.1)

    runs, edges = blocks.plan(rng)
    assert not np.array_equal(runs, blocks.plan(rng)[0])
    taken = [
        np.concatenate([np.arange(starts[first], ends[last - 1]) for first, last in block])
        for block in np.split(runs, edges[1:-1])
    ]
    np.testing.assert_array_equal(np.sort(np.concatenate(taken)), np.arange(len(data)))
    assert len(taken) == 16
    for turn in range(0, 16, 4):
        for column in users, items:
            touched = np.concatenate([np.unique(column[block]) for block in taken[turn : turn + 4]])
            assert len(set(touched)) == len(touched)


@pytest.mark.parametrize("name", ["funk-svd", "bias-svd", "svdpp", "time-svdpp"])
@pytest.mark.parametrize("epochs", [1, 20])
def test_divergence_names_the_learning_rate(name, epochs):
    with pytest.raises(TrainingFailed, match=r"diverged.*learning_rate=5\.0"):
        build_model(name, {"learning_rate": 5, "epochs": epochs}).fit(TRAIN)


@pytest.mark.parametrize("kind", [BiasSVD, TimeSVDpp])
def test_early_stopping_keeps_the_best_epoch(kind):
    stopped = kind(**OVERFITTING, patience=3).fit(TRAIN)
    best = min(stopped.curve, key=lambda point: point.validation_rmse).step
    assert len(stopped.curve) == best + 3 < 60
    shorter = kind(**OVERFITTING | {"epochs": best}, patience=3).fit(TRAIN)
    served = predictions(serve(stopped, TRAIN))
    np.testing.assert_array_equal(served, predictions(serve(shorter, TRAIN)))
    assert rmse(served) < error_of(kind(**OVERFITTING))


@pytest.mark.parametrize("batch_size", [1, 65_536])
def test_the_default_steps_suit_any_batch(batch_size):
    assert error_of(BiasSVD(batch_size=batch_size)) < 0.9 * TEST.values.std()


@pytest.mark.parametrize("kind", [BiasSVD, TimeSVDpp])
def test_the_default_steps_suit_many_users_of_few_items(kind):
    """The items' vectors then grow long, and a user's first steps along them could overshoot."""
    rng, users = np.random.default_rng(0), np.repeat(np.arange(40_000), 4)
    items = (np.arange(len(users)) + users // 2) % 8
    values = (rng.normal(size=(40_000, 2))[users] * rng.normal(size=(8, 2))[items]).sum(axis=1)
    curve = kind().fit(rows(users, items, values, rng.integers(1, 2**30, len(users)))).curve
    assert curve[-1].train_rmse < 0.6 * values.std()


def test_decay_slows_learning_from_the_second_epoch():
    steady, decayed = (BiasSVD(learning_rate_decay=decay).fit(TRAIN).curve for decay in (1, 0.5))
    assert steady[0] == decayed[0]
    assert steady[-1].train_rmse < decayed[-1].train_rmse


@pytest.mark.parametrize("name", ["bias-svd", "time-svdpp", "bias-svd-als"])
@pytest.mark.usefixtures("small_blocks")
def test_threads_that_share_the_data_out_find_the_same(name):
    np.testing.assert_array_equal(*on_one_thread_and_three(build_model(name), TRAIN))


def test_the_seed_matters():
    assert BiasSVD(seed=1).fit(TRAIN).curve != BiasSVD(seed=2).fit(TRAIN).curve
