"""Loads all that a child job needs, once, in the process from which the tests fork such jobs."""

import app.files.reader
import app.service.records
import app.service.trainer  # noqa: F401
from app.kernels import jit
from app.ratings.models.registry import DEFAULT_MODEL, build_model
from app.training import asks
from app.training.run import train_and_score
from tests.synthetic import synthetic_ratings

asks.MAX_ASKS = 2000  # as many as the demo has, and plenty for tests of a server
jit.limit_threads(1)  # so that no thread pool exists, which a fork would leave without threads
train_and_score(synthetic_ratings(500, users=60, items=50), build_model(DEFAULT_MODEL))
