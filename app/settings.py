"""Every setting. Each is read from the environment or `.env`, with the prefix `PREDILECT_`."""

import os
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from dotenv import dotenv_values
from pydantic import BeforeValidator, Field, FiniteFloat, Json, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.data.errors import InvalidInput
from app.data.feedback import RatingRange
from app.ratings.models.registry import DEFAULT_MODEL, MODELS, build_model
lazy from app.ratings.models.base import Model

PREFIX = "PREDILECT_"
MAX_RATING = 1e9


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


_Commas = BeforeValidator(_split_commas)
_Names = Annotated[tuple[str, ...], NoDecode, _Commas]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_file=".env", env_ignore_empty=True, extra="ignore", frozen=True
    )

    database_url: str = Field(
        "sqlite:///predilect.db", repr=False, description="A SQLite or Postgres URL."
    )
    rating_scale: Annotated[tuple[FiniteFloat, FiniteFloat] | None, NoDecode, _Commas] = Field(
        None, description="The lowest and highest rating, as in 0,10. Unset: the stored scale."
    )
    model: str = Field(DEFAULT_MODEL, description=f"One of {', '.join(MODELS)}.")
    model_params: Annotated[Json[dict[str, Any]], NoDecode] = Field(
        default="{}",  # type: ignore[arg-type]
        description="The model's settings as a JSON object, as `tune` prints them.",
    )
    auto_train: bool = Field(True, description="false: this process trains only when asked.")
    keep_views_days: FiniteFloat | None = Field(
        None, gt=0, description="Days after which views and clicks are deleted. Unset: never."
    )
    control_share: float = Field(
        0, ge=0, le=1, description="The share of users who get the trending list, as in 0.1."
    )
    threads: int | None = Field(None, ge=1, description="Cores for training or exporting lists.")
    api_keys: _Names = Field((), repr=False, description="Keys that allow everything.")
    read_keys: _Names = Field((), repr=False, description="Keys for predictions and lists.")
    allow_keyless: bool = Field(False, description="true: listen beyond loopback without keys.")
    allowed_hosts: _Names = Field((), description="More Host names to answer without keys.")
    root_path: str = Field(
        "", pattern=r"^(/[\w~-][\w.~-]*)*/?$", description="A prefix of every route, like /reco."
    )
    log_format: Literal["text", "json"] = Field("text", description="How log lines are written.")
    access_log: bool = Field(False, description="true: log every request.")

    @field_validator("rating_scale")
    @classmethod
    def _check_scale(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and not -MAX_RATING <= scale[0] < scale[1] <= MAX_RATING:
            raise ValueError("the first number must be the lower, and both within a billion of 0")
        return scale

    @field_validator("model")
    @classmethod
    def _check_model(cls, name: str) -> str:
        if name not in MODELS:
            raise ValueError(f"there is no model {name!r}")
        return name

    @property
    def declared_scale(self) -> RatingRange | None:
        return self.rating_scale and RatingRange(*self.rating_scale)

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.read_keys)

    def rating_model(self) -> Model:
        try:
            return build_model(self.model, self.model_params)
        except InvalidInput as error:
            raise InvalidInput(f"{PREFIX}MODEL_PARAMS does not suit {error.detail}") from None


def load_settings() -> Settings:
    """A wrong setting gives one line, which never repeats a key or password."""
    _refuse_misspellings()
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        name, cause = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
        meaning = Settings.model_fields[name].description
        raise InvalidInput(f"{PREFIX}{name.upper()} is wrong ({cause}). {meaning}") from None


def _refuse_misspellings() -> None:
    """Other unknown names pass, since Kubernetes, for one, sets some of its own with the prefix."""
    known = [name.upper() for name in Settings.model_fields]
    for variable in map(str.upper, [*os.environ, *dotenv_values(".env")]):
        name = variable.removeprefix(PREFIX)
        if (
            name != variable
            and name not in known
            and (meant := get_close_matches(name, known, 1, 0.8))
        ):
            raise InvalidInput(f"There is no setting {variable}. Did you mean {PREFIX}{meant[0]}?")
