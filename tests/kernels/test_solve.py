import numpy as np
import pytest

from app.kernels.solve import dot, solve


@pytest.mark.parametrize("size", [1, 5, 16, 24, 32, 65])
@pytest.mark.parametrize("count", [0, 3, 300])
def test_solve_matches_numpy(size, count):
    rng = np.random.default_rng(size)
    factors = rng.standard_normal((50, size), np.float32)
    rows = rng.integers(50, size=count, dtype=np.int32)
    weights, targets = rng.random((2, count), np.float32)
    matrix = np.eye(size, dtype=np.float32) + factors.T @ factors / 50
    vector = rng.standard_normal(size, np.float32)
    full = matrix + (factors[rows].T * weights) @ factors[rows]
    expected = np.linalg.solve(full, vector + targets @ factors[rows])

    solve(matrix, vector, factors, rows, weights, targets)

    np.testing.assert_allclose(vector, expected, atol=1e-4)
    np.testing.assert_allclose(np.triu(matrix), np.linalg.cholesky(full).T, atol=1e-4)


def test_solve_writes_nothing_past_its_arrays():
    memory = np.full(64, 7, np.float32)
    matrix, vector = memory[:9].reshape(3, 3), memory[32:35]
    matrix[:] = np.eye(3)
    ones = np.ones(2, np.float32)

    solve(matrix, vector, np.ones((2, 3), np.float32), np.arange(2, dtype=np.int32), ones, ones)

    assert (memory[9:32] == 7).all() and (memory[35:] == 7).all()


@pytest.mark.parametrize("size", [0, 1, 16, 37])
def test_dot_matches_numpy(size):
    left, right = np.random.default_rng(0).standard_normal((2, 3, size), np.float32)
    assert dot(left, 1, right, 2) == pytest.approx(left[1] @ right[2], abs=1e-5)
