"""A column's distinct cells, so that each spelling is interpreted once."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = ("", "na", "n/a", "nan", "<na>", "nat", "null", "?", "\\n", *_SPREADSHEET_ERRORS)
# These are real labels among other labels, and stand for nothing only among numbers or dates.
NO_NUMBER = (*MISSING, "none", "-", "--", "–", "—", ".", "n.a.")
NO_AND_YES = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
_THREE_DECIMALS = r"-?[1-9]\d{0,2}\.\d{3}"


@dataclass(frozen=True)
class Distinct:
    """Row i holds `texts[codes[i]]`, trimmed; an empty cell is the empty text."""

    texts: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> "Distinct":
        if pa.types.is_floating(cells.type):
            encoded = pc.dictionary_encode(cells.fill_null(np.nan).combine_chunks())
            return cls(numbers_as_text(encoded.dictionary), encoded.indices.to_numpy())
        encoded = pc.dictionary_encode(cells.cast(pa.large_string()).fill_null("").combine_chunks())
        return cls(pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy())

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.texts))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(texts, f"^(?:{pattern})$")
    return np.asarray(found.fill_null(False))


def is_among(texts: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    return np.asarray(pc.is_in(pc.ascii_lower(texts), pa.array(words)))


def to_floats(texts: pa.Array, where: np.ndarray) -> np.ndarray:
    """NaN except `where`, at which the texts must be numbers as Python writes them."""
    values = np.full(len(texts), np.nan)
    values[where] = texts.filter(where).cast(pa.float64()).to_numpy()
    return values


def numbers_as_text(numbers: pa.Array) -> pa.Array:
    """In the fewest digits. 1.234 becomes 1.234e0, which cannot be taken for 1234."""
    whole = np.asarray(numbers)
    is_whole = (np.abs(whole) < 2**53) & (whole == np.trunc(whole))
    digits = pa.array(np.where(is_whole, whole, 0).astype(np.int64)).cast(pa.string())
    texts = pc.if_else(is_whole, digits, numbers.cast(pa.string()))
    return pc.replace_substring_regex(texts, f"^({_THREE_DECIMALS})$", r"\1e0")


def cell_text(cell: object) -> str:
    """One cell of any type, with a number written as by `numbers_as_text`."""
    if not isinstance(cell, float):
        return str(cell)
    text = str(cell).removesuffix(".0")
    return text + "e0" if re.fullmatch(_THREE_DECIMALS, text) else text


def as_shown(texts: pa.Array) -> pa.Array:
    """Without the exponent that `numbers_as_text` adds."""
    return pc.replace_substring_regex(texts, f"^({_THREE_DECIMALS})e0$", r"\1")
