import numpy as np
import pytest

from app.lists.blend import Blend, Example, _Batch, gradient_of, learn_blend

BUILT_IN = np.array([1, 0, 2], np.float32)


def examples(count, liking):
    """Of 20 candidates, each ask wants the one that `liking` puts first. Column 2 is always 0."""
    rng = np.random.default_rng(count)
    for _ in range(count):
        columns = (rng.normal(size=(3, 20)) * [[1], [1], [0]]).astype(np.float32)
        yield Example(columns, (liking(columns) == liking(columns).max()).astype(np.float32))


def test_scores_match_the_equation():
    rng = np.random.default_rng(0)
    columns, weights, biases, outputs = (
        rng.normal(size=shape).astype(np.float32) for shape in ((3, 37), (5, 3), 5, 4)
    )
    ones = np.ones(3, np.float32)
    units = weights @ columns.clip(-1, 1) + biases[:, None]
    expected = BUILT_IN @ columns + units[-1] + outputs @ units[:-1].clip(0)
    blend = Blend(BUILT_IN, -ones, ones, weights, biases, outputs)
    assert blend.scores(columns) == pytest.approx(expected, abs=1e-5)


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    inputs, built_in, gains = rng.normal(size=(3, 10)), rng.normal(size=10), rng.random(10)

    def loss(parameters):
        units = parameters[:9].reshape(3, 3) @ inputs
        scores = built_in + units[-1] + parameters[9:] @ units[:-1].clip(0)
        totals = np.repeat([np.exp(scores[:4]).sum(), np.exp(scores[4:]).sum()], [4, 6])
        return -gains @ (scores - np.log(totals))

    at = rng.normal(size=11)
    expected = [(loss(at + step) - loss(at - step)) / 2e-6 for step in 1e-6 * np.eye(11)]
    batch = _Batch(inputs, built_in, gains, np.array([0, 4]))
    assert gradient_of(at[:9].reshape(3, 3), at[9:], batch) == pytest.approx(expected, abs=1e-5)


def test_it_learns_a_mix_that_is_not_linear():
    def liking(columns):
        return abs(columns[1])

    blend = learn_blend(BUILT_IN, list(examples(1000, liking)))
    assert np.mean([gains[blend.scores(x).argmax()] for x, gains in examples(200, liking)]) > 0.8


@pytest.mark.parametrize("count", [5, 500])
def test_what_it_could_not_learn_keeps_its_built_in_weight(count):
    blend = learn_blend(BUILT_IN, list(examples(count, lambda columns: columns[1])))
    without, with_it = blend.scores(np.array([[0, 0], [0, 0], [0, 1]], np.float32))
    assert with_it - without == pytest.approx(2, abs=1e-4)
