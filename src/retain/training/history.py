"""What a trained model carries from one update to the next."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pydantic import PositiveInt, TypeAdapter, ValidationError

from retain.core.errors import RetainError
from retain.sketching import Sketch

FRAME_KEY = "frame"  # in the metadata of a DataFrame's sketch
_KEY = "history"
_STORED = TypeAdapter(tuple[PositiveInt | None, tuple[int, ...] | None])


@dataclass(frozen=True)
class History:
    """Each part is None where it is unknown.

    The sketch may cover less than the model has learned, as after an update that had none.
    """

    sketch: Sketch | None = None
    rows: int | None = None  # how many the model has learned
    classes: tuple[int, ...] | None = None  # the outputs that it has learned

    @classmethod
    def from_sketch(cls, sketch: Sketch | None) -> "History":
        if sketch is None:
            return cls()
        if _KEY not in sketch.metadata:
            return cls(sketch, sketch.rows)
        try:
            unsketched, classes = _STORED.validate_json(sketch.metadata[_KEY])
        except ValidationError as error:
            raise RetainError("the sketch is damaged: its history is invalid") from error
        return cls(sketch, sketch.rows + (unsketched or 0), classes)

    def rows_beside(self, new_rows: int, new_classes: int | None) -> int:
        """The rows learned or, where that is unknown, as many a class as the new data has."""
        if self.rows is None and self.classes and new_classes:
            return new_rows * len(self.classes) // new_classes
        return self.rows or new_rows

    def with_metadata(self, entries: Mapping[str, str]) -> "History":
        assert self.sketch is not None
        sketch = replace(self.sketch, metadata={**self.sketch.metadata, **entries})
        return replace(self, sketch=sketch)

    def as_sketch(self) -> Sketch:
        """The sketch with the rest written into it, so that one file serves the next update."""
        assert self.sketch is not None
        unsketched = max((self.rows or 0) - self.sketch.rows, 0) or None
        entry = {_KEY: json.dumps([unsketched, self.classes])}
        return replace(self.sketch, metadata={**self.sketch.metadata, **entry})
