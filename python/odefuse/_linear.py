"""Linear systems of scalar expressions."""

import functools
import operator
from typing import Any

import numpy as np

from ._arrays import Symbols, boxed, each
from ._scalars import conjugate, equal, parts, select


def _substitute(matrix: Symbols, right: Symbols, lower: bool, unit_diagonal: bool = False) -> Symbols:
    """Reads one triangle of the matrix."""
    n = len(right)
    solution = np.empty(n, object)
    for k in range(n) if lower else reversed(range(n)):
        known = (matrix[k, j] * solution[j] for j in (range(k) if lower else range(k + 1, n)))
        rest = functools.reduce(operator.sub, known, right[k])
        solution[k] = rest if unit_diagonal else rest / matrix[k, k]
    return solution


def solve_linear(matrix: Symbols, right: Symbols) -> Symbols:
    """Gaussian elimination with partial pivoting, in which rows change places by selection."""
    rows = [[*row, last] for row, last in zip(matrix, right, strict=True)]
    n = len(rows)
    for k in range(n):
        for i in range(k + 1, n):
            if all(part.equals(0) for part in parts(rows[i][k])):
                continue
            swap = abs(rows[k][k]) < abs(rows[i][k])
            for j in range(k, n + 1):
                rows[k][j], rows[i][j] = select(swap, rows[i][j], rows[k][j]), select(swap, rows[k][j], rows[i][j])
        for i in range(k + 1, n):
            factor = rows[i][k] / rows[k][k]
            rows[i] = [x - factor * pivot for x, pivot in zip(rows[i], rows[k], strict=True)]
    reduced = boxed(rows).reshape(n, n + 1)
    return _substitute(reduced, reduced[:, n], lower=False)


def hermitian(matrix: Symbols, lower: bool) -> Symbols:
    """From one triangle. An entry of the other stays if it agrees, as JAX gives it a derivative of its own."""
    mirrored = each(lambda own, other: select(equal(own, other), own, other), matrix, each(conjugate, matrix.T))
    given = np.tri(len(matrix), dtype=bool)
    return np.where(given if lower else given.T, matrix, mirrored)


def triangular_solve(params: Any, matrices: Symbols, right: Symbols) -> Symbols:
    transposed = params["transpose_a"] == params["left_side"]
    matrices = each(conjugate, matrices) if params["conjugate_a"] else matrices
    matrices = matrices.swapaxes(-1, -2) if transposed else matrices
    result = right.copy()
    vectors = result.swapaxes(-1, -2) if params["left_side"] else result
    for index in np.ndindex(vectors.shape[:-1]):
        matrix = matrices[index[:-1]]
        vectors[index] = _substitute(matrix, vectors[index], params["lower"] != transposed, params["unit_diagonal"])
    return result
