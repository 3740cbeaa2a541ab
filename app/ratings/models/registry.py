"""The rating models by name. Each is imported only when asked for."""

import pkgutil
from typing import Any

from pydantic import ValidationError

from app.data.errors import InvalidInput
lazy from app.ratings.models.base import Model

DEFAULT_MODEL = "bias-svd-bayes"
MODELS = {
    "bias-svd-bayes": "app.ratings.models.bayes:BayesianBiasSVD",
    "bias-svd": "app.ratings.models.classic.sgd:BiasSVD",
    "bias-svd-als": "app.ratings.models.classic.als:AlternatingBiasSVD",
    "funk-svd": "app.ratings.models.classic.sgd:FunkSVD",
    "svdpp": "app.ratings.models.classic.svdpp:SVDpp",
    "time-svdpp": "app.ratings.models.classic.svdpp:TimeSVDpp",
    "truncated-svd": "app.ratings.models.classic.truncated_svd:TruncatedSVD",
}


def build_model(name: str, params: dict[str, Any] | None = None) -> Model:
    if name not in MODELS:
        raise InvalidInput(f"There is no model {name!r}. Choose from {', '.join(MODELS)}.")
    model: type[Model] = pkgutil.resolve_name(MODELS[name])
    try:
        return model.model_validate(params or {})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInput(
            f"{name}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}. "
            f"Its settings are {', '.join(model.model_fields)}."
        ) from None
