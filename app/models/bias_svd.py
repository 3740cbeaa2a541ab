"""The classic biased matrix factorisation."""

from app.models.sgd import SGDModel


class BiasSVD(SGDModel):
    """`rating = mean + b_u + b_i + p_u · q_i`, which Surprise calls `SVD`.

    For a rating's error `e`, a step is `p_u += rate * (e * q_i - penalty * p_u)`, and likewise
    for `q_i` and the biases (Koren, Bell and Volinsky 2009). An unknown user is the average
    user, and an unknown item is the average of the items with its tags.
    """
