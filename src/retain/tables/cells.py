"""A column's distinct cells, so that each spelling is interpreted once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "?", "\\n")
# These are real labels among other labels, and stand for nothing only among numbers or dates.
NO_NUMBER = (*MISSING, "none", "-", "--", "–", "—", ".", "n.a.")


@dataclass(frozen=True)
class Distinct:
    """Row i holds `texts[codes[i]]`, trimmed; an empty cell is the empty text."""

    texts: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> "Distinct":
        if cells.type == pa.float64():
            encoded = pc.dictionary_encode(cells.fill_null(np.nan).combine_chunks())
            return cls(numbers_as_text(encoded.dictionary), encoded.indices.to_numpy())
        encoded = pc.dictionary_encode(cells.cast(pa.large_string()).fill_null("").combine_chunks())
        return cls(pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy())


@dataclass(frozen=True)
class Reading:
    """A column read as numbers or dates. `values` is NaN where a cell is missing or unreadable."""

    values: np.ndarray
    unreadable: np.ndarray


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(texts, f"^(?:{pattern})$")
    return np.asarray(found.fill_null(False))


def is_among(texts: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    return pc.is_in(pc.ascii_lower(texts), pa.array(words)).to_numpy(zero_copy_only=False)


def to_floats(texts: pa.Array, where: np.ndarray) -> np.ndarray:
    """NaN except `where`, at which the texts must be numbers as Python writes them."""
    values = np.full(len(texts), np.nan)
    values[where] = texts.filter(where).cast(pa.float64()).to_numpy()
    return values


def numbers_as_text(numbers: pa.Array) -> pa.Array:
    """Writes 1.234 as 1.2340, which cannot be taken for a number over a thousand."""
    texts = numbers.cast(pa.string())
    return pc.replace_substring_regex(texts, r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\10")
