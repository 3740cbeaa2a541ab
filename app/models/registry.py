"""The rating models by name. Each is imported only when asked for."""

import pkgutil
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from app.data.errors import InvalidInput

if TYPE_CHECKING:
    from app.models.base import Model

DEFAULT_MODEL = "bias-svd-bayes"
MODELS = {
    "bias-svd-bayes": "app.models.bayes:BayesianBiasSVD",
    "bias-svd": "app.models.bias_svd:BiasSVD",
    "bias-svd-als": "app.models.als:AlternatingBiasSVD",
    "funk-svd": "app.models.funk_svd:FunkSVD",
    "svdpp": "app.models.svdpp:SVDpp",
    "time-svdpp": "app.models.time_svdpp:TimeSVDpp",
    "truncated-svd": "app.models.truncated_svd:TruncatedSVD",
}


def build_model(name: str, params: dict[str, Any] | None = None) -> "Model":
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
