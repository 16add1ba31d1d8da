"""How one class's bytes are spent."""

from dataclasses import dataclass

from retain.sketching.columns import Columns
from retain.sketching.storage import quantised_bytes, total_bytes

DEFAULT_BYTES = 65536
# Left for the mixture itself, under a budget like the default, however wide the rows are.
LEAST_BYTES_PER_COLUMN = 8

# Small components give their rows away.
AVERAGE_ROWS = 100
FEWEST_ROWS = 10

BASIS_SHARE = 0.5
MOST_DIMENSIONS = 160
LOWEST_RANK = 12


@dataclass(frozen=True)
class Allocation:
    dimensions: int
    basis_bits: int
    components: int
    rank: int
    factor_bits: int


def allocate(
    budget: int,
    columns: Columns,
    rows: float,
    most_dimensions: int = MOST_DIMENSIONS,
    reserved: int = 0,
    most_components: int | None = None,
) -> Allocation:
    """The richest mixture of this many rows that fits in `budget` bytes, less those `reserved`.

    If the columns are too many for the budget, the mixture exceeds it.
    """
    width = columns.width
    # The row count, then a centre and a gain at 16 bits and a noise level at 8 for each column.
    fixed = total_bytes(columns.tensors()) + 8 + 4 * width + quantised_bytes(width, 8) + reserved
    free = max(budget - fixed, quantised_bytes(width, 4) + _component_bytes(1, 1, 4))
    if budget > DEFAULT_BYTES // 2:
        free = max(free, LEAST_BYTES_PER_COLUMN * width)

    dimensions = min(safe_rank(rows, width), most_dimensions, MOST_DIMENSIONS)
    basis_bits = 8 if dimensions * quantised_bytes(width, 8) <= BASIS_SHARE * free else 4
    vector_bytes = quantised_bytes(width, basis_bits)
    dimensions = max(1, min(dimensions, int(BASIS_SHARE * free) // vector_bytes))
    while dimensions * vector_bytes + _component_bytes(dimensions, 1, 4) > free:
        dimensions -= 1
    free -= dimensions * vector_bytes

    affordable = free // _component_bytes(dimensions, min(dimensions, LOWEST_RANK), 4)
    components = max(1, min(int(rows // AVERAGE_ROWS), affordable, most_components or affordable))
    each = free // components
    if _component_bytes(dimensions, dimensions, 8) <= each:
        return Allocation(dimensions, basis_bits, components, dimensions, 8)
    rank = (each - _component_bytes(dimensions, 0, 4)) // quantised_bytes(dimensions, 4)
    return Allocation(dimensions, basis_bits, components, min(rank, dimensions), 4)


def safe_rank(rows: float, width: int) -> int:
    """The full covariance of fewer rows than columns would span exactly those rows."""
    return width if rows > width + 1 else max(1, int(rows / 2))


def _component_bytes(dimensions: int, rank: int, bits: int) -> int:
    """A size, a mean, a spread and the factors."""
    return 4 + 2 * quantised_bytes(dimensions, 8) + rank * quantised_bytes(dimensions, bits)
