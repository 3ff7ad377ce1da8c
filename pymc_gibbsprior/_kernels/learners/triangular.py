"""A normal in square-root form: the precision R'R and the linear term R'z, for R upper triangular.

A column of R with its entry of z is an *edge*. Only the first places of a factor may be in use.
"""

import math
from typing import Annotated

from ..arrays import Floats
from ..compiler.jit import inline, inner
from .vectors import add_multiple, dot

type Factor = Annotated[Floats, "places, places + 1"]  # R, with z as one more column
type Edge = Annotated[Floats, "places + 1"]

Z = -1  # where a row of the factor, or an edge, has its entry of z
# As a share of a column's information. A smaller pivot is rounding error, which each later column
# would divide by. Only noise that has collapsed comes near it.
_LEAST_PIVOT = 1e-13


@inline
def solve_column(factor: Factor, place: int, information: float, prior: float, edge: Edge) -> None:
    """Turn a column of the precision into one of R. Its diagonal entry comes in two parts."""
    for p in range(place):
        edge[p] /= factor[p, p]
        add_multiple(edge[p + 1 : place], -edge[p], factor[p, p + 1 : place])
    unexplained = max(information - dot(edge[:place], edge[:place]), 0.0)
    edge[place] = math.sqrt(max(prior + unexplained, _LEAST_PIVOT * information))


@inline
def finish_edge(factor: Factor, place: int, linear: float, edge: Edge) -> None:
    """Give a column of R its entry of z, from its entry of the linear term."""
    edge[Z] = (linear - dot(edge[:place], factor[:, Z])) / edge[place]


@inline
def set_column(factor: Factor, place: int, edge: Edge) -> None:
    """Put an edge in its place."""
    for p in range(place + 1):
        factor[p, place] = edge[p]
    factor[place, Z] = edge[Z]


@inner
def rotate_to(factor: Factor, place: int, last: int, edge: Edge) -> None:
    """Move a column of R to the last place in use, make R triangular again, and set `edge`."""
    for p in range(last + 1):
        row = factor[p]
        start = max(place, p - 1)
        moved = row[place] if p <= place else 0.0
        target = row[start:last]
        source = row[start + 1 : last + 1]
        for q in range(len(target)):
            target[q] = source[q]
        row[last] = moved
    for p in range(place, last):
        upper = factor[p][p:]
        lower = factor[p + 1][p:]
        inverse = 1 / math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cos = upper[0] * inverse
        sin = lower[0] * inverse
        for q in range(len(upper)):
            rotated = cos * upper[q] + sin * lower[q]
            lower[q] = cos * lower[q] - sin * upper[q]
            upper[q] = rotated
    for p in range(last + 1):
        edge[p] = factor[p, last]
    edge[Z] = factor[last, Z]
    if edge[last] < 0:
        edge[last] *= -1
        edge[Z] *= -1
