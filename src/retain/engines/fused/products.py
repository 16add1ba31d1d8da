"""Matrix products on arrays whose rows are padded to whole vectors.

BLAS repacks its operands at every call, which costs as much as a product with a few rows does.
"""

from numpy import ndarray

from retain.engines.fused.compiling import LANES, inlined, kernel
from retain.engines.fused.vectors import load, multiply_add, spread, store, total, zeros

Four = tuple[int, int, int, int]


@inlined
def add_product(out: ndarray, left: ndarray, right: ndarray) -> None:
    """out += left · right, where `out` and `right` are one vector wide."""
    last = len(left) - 1
    for a in range(0, len(left), 5):  # five sums fit AVX2's registers
        # Past the end the last row repeats, and the same sum is stored again.
        b, c, d, e = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(a + 4, last)
        sum_a = sum_b = sum_c = sum_d = sum_e = zeros()
        for k in range(left.shape[1]):
            vector = load(right, k, 0)
            sum_a = multiply_add(spread(left, a, k), vector, sum_a)
            sum_b = multiply_add(spread(left, b, k), vector, sum_b)
            sum_c = multiply_add(spread(left, c, k), vector, sum_c)
            sum_d = multiply_add(spread(left, d, k), vector, sum_d)
            sum_e = multiply_add(spread(left, e, k), vector, sum_e)
        sum_a, sum_b = sum_a + load(out, a, 0), sum_b + load(out, b, 0)
        sum_c, sum_d = sum_c + load(out, c, 0), sum_d + load(out, d, 0)
        sum_e = sum_e + load(out, e, 0)
        store(out, a, 0, sum_a)
        store(out, b, 0, sum_b)
        store(out, c, 0, sum_c)
        store(out, d, 0, sum_d)
        store(out, e, 0, sum_e)


@kernel
def add_to_panels(panels: ndarray, left: ndarray, right: ndarray) -> None:
    """matrix += leftᵀ · right, for a matrix stored as panels of one vector's width."""
    for number in range(len(panels)):
        add_product(panels[number], left.T, right[:, number * LANES :])


@inlined
def add_four_rows(
    out: ndarray, factors: ndarray, row: int, matrix: ndarray, four: Four, width: int
) -> None:
    """out[row] += Σ factors[row, i] · matrix[i], over i in `four`."""
    a, b, c, d = four
    times_a, times_b = spread(factors, row, a), spread(factors, row, b)
    times_c, times_d = spread(factors, row, c), spread(factors, row, d)
    for column in range(0, width, LANES):
        sums = multiply_add(times_a, load(matrix, a, column), load(out, row, column))
        sums = multiply_add(times_b, load(matrix, b, column), sums)
        sums = multiply_add(times_c, load(matrix, c, column), sums)
        store(out, row, column, multiply_add(times_d, load(matrix, d, column), sums))


@inlined
def dot_four_rows(out: ndarray, vectors: ndarray, row: int, matrix: ndarray, four: Four) -> None:
    """out[row, i] = vectors[row] · matrix[i], for i in `four`."""
    a, b, c, d = four
    sum_a = sum_b = sum_c = sum_d = zeros()
    for column in range(0, matrix.shape[1], LANES):
        vector = load(vectors, row, column)
        sum_a = multiply_add(vector, load(matrix, a, column), sum_a)
        sum_b = multiply_add(vector, load(matrix, b, column), sum_b)
        sum_c = multiply_add(vector, load(matrix, c, column), sum_c)
        sum_d = multiply_add(vector, load(matrix, d, column), sum_d)
    out[row, a], out[row, b] = total(sum_a), total(sum_b)
    out[row, c], out[row, d] = total(sum_c), total(sum_d)


@inlined
def update_four_rows(
    matrix: ndarray, four: Four, factors: ndarray, vectors: ndarray, row: int
) -> None:
    """matrix[i] += factors[row, i] · vectors[row], for i in `four`."""
    a, b, c, d = four
    times_a, times_b = spread(factors, row, a), spread(factors, row, b)
    times_c, times_d = spread(factors, row, c), spread(factors, row, d)
    for column in range(0, matrix.shape[1], LANES):
        vector = load(vectors, row, column)
        store(matrix, a, column, multiply_add(times_a, vector, load(matrix, a, column)))
        store(matrix, b, column, multiply_add(times_b, vector, load(matrix, b, column)))
        store(matrix, c, column, multiply_add(times_c, vector, load(matrix, c, column)))
        store(matrix, d, column, multiply_add(times_d, vector, load(matrix, d, column)))


@inlined
def dot_and_update(
    out: ndarray, vectors: ndarray, matrix: ndarray, i: int, factors: ndarray, moves: ndarray
) -> None:
    """For one row or two, in one pass over matrix[i]:

    out[row, i] = vectors[row] · matrix[i], and then matrix[i] += factors[row, i] · moves[row].
    """
    last = len(out) - 1
    first_sum = second_sum = zeros()
    first_factor, second_factor = spread(factors, 0, i), spread(factors, last, i)
    for column in range(0, matrix.shape[1], LANES):
        before = load(matrix, i, column)
        first_sum = multiply_add(load(vectors, 0, column), before, first_sum)
        after = multiply_add(first_factor, load(moves, 0, column), before)
        if last:
            second_sum = multiply_add(load(vectors, 1, column), before, second_sum)
            after = multiply_add(second_factor, load(moves, 1, column), after)
        store(matrix, i, column, after)
    out[0, i] = total(first_sum)
    if last:
        out[1, i] = total(second_sum)
