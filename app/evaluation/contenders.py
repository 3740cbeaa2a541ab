"""What an experiment can score: rating models, the list ranker and the baselines."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from app.data.errors import InvalidInput
from app.data.feedback import TrainingData
from app.evaluation.held_out import most_popular
from app.models.base import CurvePoint, Model
from app.models.biases import Biases
from app.models.ranker import RankerSettings, choose_settings, fit_ranker
from app.models.registry import MODELS, build_model
from app.scoring.snapshot import Snapshot

RANKER = "relevance"
GLOBAL_MEAN, BIASES_ONLY, MOST_POPULAR = BASELINES = "global mean", "biases only", "most popular"


@dataclass(frozen=True)
class Contender:
    name: str
    params: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "Contender":
        """From `NAME` or `NAME:SETTING=VALUE,SETTING=VALUE`."""
        name, _, rest = text.partition(":")
        if name not in (*MODELS, RANKER):
            choices = ", ".join([*MODELS, RANKER])
            raise InvalidInput(f"There is no model {name!r}. Choose from {choices}.")
        pairs = [parse_setting(part) for part in rest.split(",") if part]
        contender = cls(name, {setting: values[0] for setting, values in pairs})
        contender.settings()
        return contender

    @property
    def label(self) -> str:
        return " ".join([self.name, *map("{}={}".format, self.params, self.shown_params)])

    @property
    def shown_params(self) -> list[str]:
        return [show_value(value) for value in self.params.values()]

    @property
    def predicts(self) -> bool:
        return self.name not in (RANKER, MOST_POPULAR)

    def settings(self) -> Model | RankerSettings:
        if self.name != RANKER:
            return Biases() if self.name == BIASES_ONLY else build_model(self.name, self.params)
        try:
            return RankerSettings.model_validate(self.params)
        except ValidationError as error:
            problem, known = error.errors()[0], ", ".join(RankerSettings.model_fields)
            raise InvalidInput(
                f"{RANKER}: {problem['loc'][0]}: {problem['msg']}. Its settings are {known}."
            ) from None

    def fit(self, data: TrainingData) -> tuple[Snapshot, Sequence[CurvePoint]]:
        if self.name == MOST_POPULAR:
            return Snapshot(None, most_popular(data)), ()
        settings = self.settings()
        if isinstance(settings, RankerSettings):
            ranker = fit_ranker(data, settings if self.params else choose_settings(data))
            return Snapshot(None, ranker), ()
        fit = settings.fit(data)
        return Snapshot(fit.scorer, most_popular(data)), fit.curve


def parse_contenders(texts: Sequence[str]) -> list[Contender]:
    names = [name for text in texts for name in ([*MODELS, RANKER] if text == "all" else [text])]
    return [Contender.parse(name) for name in dict.fromkeys(names)]


def parse_setting(text: str) -> tuple[str, list[Any]]:
    """From `SETTING=VALUE,VALUE`. A value is JSON, or else text."""
    name, _, values = text.partition("=")
    if not name or not values:
        raise InvalidInput(f"Write a setting as NAME=VALUE, as in factors=50, not as {text!r}.")
    return name.strip(), [_parse_value(value.strip()) for value in dict.fromkeys(values.split(","))]


def show_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _parse_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
