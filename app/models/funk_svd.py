"""Matrix factorisation without biases."""

from app.data.feedback import TrainingData
from app.models.sgd import Descent, SGDModel


class FunkSVD(SGDModel):
    """`rating = origin + p_u · q_i`, with the steps of `BiasSVD` (Funk 2006).

    The origin is a constant below the mean, so that the model is the same on any rating scale.
    An unknown user is the average user, and an unknown item is the average of those with its tags.
    """

    def start(self, data: TrainingData) -> Descent:
        return _Unbiased(self, data)


class _Unbiased(Descent):
    biased = False
    origin = -0.5
