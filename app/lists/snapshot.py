"""All that serving needs from training, as plain arrays. It holds nothing about any one user."""

import dataclasses
import json
from typing import IO, Any

import numpy as np

from app.data.errors import BadSnapshot, TrainingFailed
from app.lists.blend import Blend
from app.lists.log import Matrix
from app.lists.ranker import SIGNALS, Ranker
from app.lists.taste import Grading
from app.ratings.drift import DriftingScorer
from app.ratings.scorer import Calibration, ProjectingScorer, RatingScorer, Standardisation
from app.ratings.vectors import ItemVectors

FORMAT = 3


@dataclasses.dataclass
class Snapshot:
    ratings: RatingScorer | None  # None when the data holds only events
    ranker: Ranker
    baskets: Matrix = Matrix()  # noqa: RUF009 (it is immutable)

    def write(self, file: IO[bytes]) -> None:
        """An `.npz` file: the arrays, and a JSON outline that says where each belongs."""
        arrays: dict[str, Any] = {}
        outline = json.dumps({"format": FORMAT, "snapshot": _outline(self, "snapshot", arrays)})
        np.savez(file, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)

    @staticmethod
    def read(file: IO[bytes]) -> Snapshot:
        with np.load(file, allow_pickle=False) as arrays:
            outline = json.loads(arrays["outline"].tobytes())
            if outline["format"] != FORMAT:
                raise BadSnapshot(
                    f"Its format is {outline['format']}, and this release reads {FORMAT}."
                )
            try:
                snapshot: Snapshot = _rebuild(outline["snapshot"], arrays)
            except (KeyError, TypeError) as error:
                raise BadSnapshot(f"It has a part that this release lacks: {error}.") from None
        return snapshot


_RATING_PARTS = (
    RatingScorer,
    DriftingScorer,
    ProjectingScorer,
    Calibration,
    Standardisation,
    ItemVectors,
)
_LIST_PARTS = Ranker, Blend, Grading, Matrix, *SIGNALS
_PARTS = {part.__name__: part for part in (Snapshot, *_LIST_PARTS, *_RATING_PARTS)}


def _outline(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    if type(value).__name__ in _PARTS:
        names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
        fields = {name: _outline(getattr(value, name), f"{path}.{name}", arrays) for name in names}
        return {"part": type(value).__name__, "fields": fields}
    if isinstance(value, list) and value and not isinstance(value[0], str):
        return {"parts": [_outline(part, f"{path}.{n}", arrays) for n, part in enumerate(value)]}
    if isinstance(value, np.ndarray | np.number | float) and not np.isfinite(value).all():
        raise TrainingFailed(f"The model is not finite in {path}, so it was not published.")
    if isinstance(value, np.ndarray) and value.ndim == 2:
        # Rows of zeros are left out: those of deleted items, and of items without feedback.
        is_stored = arrays[f"{path}.is_stored"] = value.any(axis=1)
        arrays[path] = value[is_stored]
        return {"rows": path}
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
    return value.item() if isinstance(value, np.generic) else value


def _rebuild(outline: Any, arrays: Any) -> Any:
    if not isinstance(outline, dict):
        return outline
    if "array" in outline:
        return arrays[outline["array"]]
    if "rows" in outline:
        rows, is_stored = arrays[outline["rows"]], arrays[f"{outline['rows']}.is_stored"]
        matrix = np.zeros((len(is_stored), rows.shape[1]), rows.dtype)
        matrix[is_stored] = rows
        return matrix
    if "parts" in outline:
        return [_rebuild(part, arrays) for part in outline["parts"]]
    fields = {name: _rebuild(field, arrays) for name, field in outline["fields"].items()}
    return _PARTS[outline["part"]](**fields)
