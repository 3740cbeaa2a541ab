import numpy as np
import pytest

from app.ratings.models.gibbs import draw_effects, draw_vectors

STARTS, MEMBERS = np.array([0, 4, 5], np.int32), np.array([0, 2, 3, 5, 2], np.int32)
REFLECTION = 0.6


def overrelaxed(old, mean, deviation):
    return mean - REFLECTION * (old - mean) + np.sqrt(1 - REFLECTION**2) * deviation


@pytest.mark.parametrize("size", [3, 32])
def test_draw_vectors_matches_numpy(size):
    rng = np.random.default_rng(0)
    old, priors, noise = rng.standard_normal((3, 2, size), np.float32)
    factors = rng.standard_normal((6, size), np.float32)
    noise_precisions, precisions, values, biases, other_noise_precisions = (
        1 + rng.random(n, np.float32) for n in (2, size, 5, 6, 6)
    )
    vectors, means, squares, residuals = (
        old.copy(),
        old.copy(),
        noise_precisions.copy(),
        old - priors,
    )
    own = (
        vectors,
        means,
        squares,
        residuals,
        noise_precisions,
        STARTS,
        noise,
        precisions,
        np.diag(precisions),
    )

    draw_vectors(*own, MEMBERS, values, factors, biases, other_noise_precisions, REFLECTION)

    for row, span in enumerate([slice(0, 4), slice(4, 5)]):
        z, targets = factors[MEMBERS[span]], values[span] - biases[MEMBERS[span]]
        weighted = z.T * noise_precisions[row] * other_noise_precisions[MEMBERS[span]]
        matrix = np.diag(precisions) + weighted @ z
        mean = np.linalg.solve(matrix, precisions * priors[row] + weighted @ targets)
        deviation = np.linalg.solve(np.linalg.cholesky(matrix).T, noise[row])
        drawn = overrelaxed(old[row], mean, deviation)
        np.testing.assert_allclose(means[row], mean, atol=1e-3)
        np.testing.assert_allclose(vectors[row], drawn, atol=1e-3)
        np.testing.assert_allclose(residuals[row], drawn - priors[row], atol=1e-3)
        assert squares[row] == pytest.approx(np.sum((targets - z @ drawn) ** 2), rel=1e-2)


@pytest.mark.parametrize("size", [3, 32])
def test_draw_effects_matches_numpy(size):
    rng = np.random.default_rng(0)
    effects, noise = rng.standard_normal((2, 2, size), np.float32)
    vectors = rng.standard_normal((6, size), np.float32)
    weights, penalties = rng.random(6, np.float32), 1 + rng.random(size, np.float32)
    design = np.zeros((6, 2), np.float32)
    design[MEMBERS, [0, 0, 0, 0, 1]] = weights[MEMBERS]
    residuals, expected = vectors - design @ effects, effects.copy()
    for feature, column in enumerate(design.T):
        rest = vectors - design @ expected + np.outer(column, expected[feature])
        precision = column @ column + penalties
        mean, deviation = column @ rest / precision, noise[feature] / np.sqrt(precision)
        expected[feature] = overrelaxed(expected[feature], mean, deviation)

    draw_effects(effects, residuals, STARTS, MEMBERS, weights, penalties, noise, REFLECTION)

    np.testing.assert_allclose(effects, expected, atol=1e-5)
    np.testing.assert_allclose(residuals, vectors - design @ expected, atol=1e-5)
