"""The blend: one score from the signals' columns, and learning it from what users went on to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from app.data.aliases import Floats, Longs
from app.kernels.jit import kernel

# These are round values. A few of each were compared on the logs of docs/performance.md.
_UNITS = 16
_MIN_EXAMPLES = 30
_EXAMPLES_PER_STEP = 32
_PASSES, _MIN_STEPS = 8, 300
_LEARNING_RATE = 0.02
_PRIOR_PRECISION = 5.0  # of each weight, which pulls toward the built-in blend
_FEW_EXAMPLES = 500  # with so few, the pull is twice that
_CLIPPED_SHARE = 0.0005  # of the values at each end of a column's range
_SAMPLED_EXAMPLES = 500  # from which that range is taken


class Example(NamedTuple):
    """The candidates of one ask: their columns, and how much each was then wanted."""

    columns: Floats
    gains: Floats


@dataclass
class Blend:
    """`score = built_in · x + linear(z) + outputs · relu(hidden(z))`.

    `x` is a candidate's columns, and `z` is `x` clipped to the range that learning saw. The last
    row of `weights` is the linear term, and the others are the hidden units. Learning moves only
    the terms in `z`, so the built-in blend still answers for whatever it never saw.
    """

    built_in: Floats
    lows: Floats
    highs: Floats
    weights: Floats
    biases: Floats
    outputs: Floats

    @classmethod
    def of(cls, built_in: Floats) -> Self:
        zeros, one = np.zeros_like(built_in), np.zeros(1, np.float32)
        return cls(built_in, zeros, zeros, zeros[None], one, one[:0])

    def scores(self, columns: Floats) -> Floats:
        """`columns` has a row for each column, and a place in it for each candidate."""
        learned = self.lows, self.highs, self.weights, self.biases, self.outputs
        return _scores(columns, self.built_in, *learned)


class _Batch(NamedTuple):
    """Examples side by side. Example `e` has the candidates from `starts[e]`."""

    inputs: Floats  # standardised, and then a row of ones
    built_in_scores: Floats
    gains: Floats
    starts: Longs


def learn_blend(built_in: Floats, examples: Sequence[Example]) -> Blend:
    """Minimises the cross-entropy of a softmax over each example's candidates, with Adam."""
    examples = [example for example in examples if example.gains.any()]
    if len(examples) < _MIN_EXAMPLES:
        return Blend.of(built_in)
    rng = np.random.default_rng(0)
    examples = [examples[n] for n in rng.permutation(len(examples))]

    sample = np.hstack([example.columns for example in examples[:_SAMPLED_EXAMPLES]])
    ends = np.quantile(sample[:, ::3], [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], axis=1, keepdims=True)
    lows, highs = ends.astype(np.float32)
    sample = sample.clip(lows, highs)
    means = sample.mean(axis=1, keepdims=True)
    # A column that is nearly always the same must not turn into a few huge values.
    stds = np.maximum(sample.std(axis=1, keepdims=True), (highs - lows) / 10) + np.float32(1e-3)
    mean_gain = np.float32(np.mean([example.gains.sum() for example in examples]))

    def batch(some: Sequence[Example]) -> _Batch:
        columns, gains = (np.hstack(part) for part in zip(*some, strict=True))
        inputs = np.ones((len(columns) + 1, len(gains)), np.float32)
        np.divide(columns.clip(lows, highs) - means, stds, out=inputs[:-1])
        starts = np.cumsum([0, *(len(example.gains) for example in some[:-1])])
        return _Batch(inputs, built_in @ columns, gains / mean_gain / len(some), starts)

    batch_count = -(-len(examples) // _EXAMPLES_PER_STEP)
    batches = [batch(examples[first::batch_count]) for first in range(batch_count)]
    precision = _PRIOR_PRECISION * (1 + _FEW_EXAMPLES / len(examples))
    weights, outputs = _descend(batches, precision / len(examples), rng)

    # Fold the standardising into the weights.
    scaled = weights[:, :-1] / stds.T
    biases = weights[:, -1] - scaled @ means[:, 0]
    return Blend(built_in, lows[:, 0], highs[:, 0], scaled, biases, outputs)


def _descend(
    batches: Sequence[_Batch], penalty: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    size = len(batches[0].inputs)
    parameters = np.zeros((_UNITS + 1) * size + _UNITS, np.float32)
    weights, outputs = parameters[:-_UNITS].reshape(-1, size), parameters[-_UNITS:]
    weights[:-1] = rng.normal(0, size**-0.5, (_UNITS, size))
    outputs[:] = 0.1 * (-1) ** np.arange(_UNITS)
    momentum, scale = np.zeros_like(parameters), np.zeros_like(parameters)
    steps = max(_PASSES * len(batches), _MIN_STEPS)
    for step in range(1, steps + 1):
        gradient = gradient_of(weights, outputs, batches[step % len(batches)])
        gradient += penalty * parameters
        momentum += 0.1 * (gradient - momentum)
        scale += 0.01 * (gradient**2 - scale)
        rate = _LEARNING_RATE * (1 - step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        parameters -= rate * momentum / (np.sqrt(scale) + 1e-8)
    return weights, outputs


def gradient_of(weights: Floats, outputs: Floats, batch: _Batch) -> Floats:
    """Of the batch's loss, by `weights` and then by `outputs`."""
    inputs, built_in_scores, gains, starts = batch
    sizes = np.diff(starts, append=len(gains))
    units = weights @ inputs
    hidden = np.maximum(units[:-1], 0, out=units[:-1])
    scores = built_in_scores + units[-1] + outputs @ hidden
    odds = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes))
    shares = np.add.reduceat(gains, starts) / np.add.reduceat(odds, starts)
    errors = odds * shares.repeat(sizes) - gains

    by_outputs = hidden @ errors
    np.multiply(hidden > 0, errors, out=hidden)
    units[-1] = errors
    by_weights = units @ inputs.T
    by_weights[:-1] *= outputs[:, None]
    return np.append(by_weights, by_outputs)


@kernel
def _scores(
    columns: Floats,
    built_in: Floats,
    lows: Floats,
    highs: Floats,
    weights: Floats,
    biases: Floats,
    outputs: Floats,
) -> Floats:
    count = columns.shape[1]
    scores, clipped = np.zeros(count, np.float32), np.empty(count, np.float32)
    units = np.zeros((len(weights), count), np.float32)
    for column in range(len(columns)):
        low, high, weight = lows[column], highs[column], built_in[column]
        for n in range(count):
            scores[n] += weight * columns[column, n]
            clipped[n] = min(max(columns[column, n], low), high)
        for unit in range(len(weights)):
            weight = weights[unit, column]
            for n in range(count):
                units[unit, n] += weight * clipped[n]
    for unit in range(len(outputs)):
        for n in range(count):
            scores[n] += outputs[unit] * max(units[unit, n] + biases[unit], np.float32(0))
    for n in range(count):
        scores[n] += units[-1, n] + biases[-1]
    return scores
