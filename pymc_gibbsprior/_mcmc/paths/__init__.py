"""A path is a way to sweep over the learners, for the likelihoods that have some form.

Each owns its density, its sweeps and what it adapts. The rest of a draw is the same on all.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from numpy.random import Generator

from ..._kernels.moves.table import Tally
from ..chain import Chain
from ..density import Density, Point, Target
from ..plans import Plans


class Path(ABC):
    """One that adapts nothing needs only `density` and `sweep`."""

    name: ClassVar[str]
    plans: Plans
    learned: Any = None  # by one chain's tuning

    @abstractmethod
    def density(self, point: Point) -> Density | None:
        """Return that of f given the other variables, or None if it lacks the form just there."""

    @abstractmethod
    def sweep(
        self, chain: Chain, target: Target, tuning: bool, tally: Tally, rng: Generator
    ) -> int:
        """Update the learners and the parameters of their prior. Return the number of sweeps."""

    def reset(self) -> None:  # noqa: B027
        """Forget what tuning has learned."""

    def prepare(self, density: Density, chain: Chain, rate: float, rng: Generator) -> None:  # noqa: B027
        """Before a draw, give the density its `curvature` if it has none of its own."""

    def observe(self, chain: Chain, target: Target, tally: Tally, rate: float) -> None:  # noqa: B027
        """After a draw of tuning, take it in. `rate` is its weight in a running mean."""


def first_open(paths: Sequence[Path], point: Point) -> tuple[Path, Density]:
    """Return the first path that has a density at a point, and that density."""
    return next((path, density) for path in paths if (density := path.density(point)) is not None)
