"""The prior on an ensemble, and the way between its state and a stored vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._data.grid import Candidates
from .._data.response import Given
from .._data.schema import Schema
from .._kernels.moves.scale import transform
from .._kernels.stored import convert
from .._kernels.stored import vector as stored
from .._kernels.stored.records import NodeRecords, split_length
from .._kernels.stored.vector import Header, Settled
from .._kernels.structure.forest import MAX_SPLITS, Forest, new_forest, set_split_chance
from .._kernels.structure.gates import HINGED, LEAF, SUBSET
from .._kernels.structure.urn import Urn, new_urn
from .._prior import dirichlet_parameter, learns_concentration
from .branching import Branching
from .learners import WeakLearner

type Vector = NDArray[np.float64]

# The factor on the coefficients' prior sd under a constraint, where many learners are constants.
_MONOTONE_GAIN = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """The prior on f = center + intercept + the sum of m learners, for k outputs.

    `center` and `settled` are provisional in the one that a variable is created with. The step
    gets a copy in which `_pymc/likelihood/defaults.py` has set them from the finished model.
    """

    name: str
    learner: WeakLearner
    schema: Schema
    candidates: Candidates
    monotone: Vector  # for each column, 1 if f must rise with it, -1 if it must fall, or 0
    m: int
    branching: Branching
    given: Given
    center: Vector
    settled: Settled
    learn_scale: bool
    max_splits: int
    data_checksum: int  # of the rows that the grid was made from
    n_rows: int  # of that table
    column_marks: Vector  # and what tells its columns from others

    def __repr__(self) -> str:
        return f"Ensemble({self.name!r})"

    @property
    def max_levels(self) -> int:
        """The most levels that a column has."""
        return int(self.candidates.grid.columns["n_levels"].max())

    @property
    def scale(self) -> Vector:
        """The scale of the prior on s, or s itself if that is fixed."""
        return self.settled.scale

    @property
    def cap(self) -> Vector:
        """The most that s can be, or infinity."""
        return self.settled.cap

    @cached_property
    def has_intercept(self) -> bool:
        """Whether f has a constant of its own, beside its learners."""
        return bool(self.intercept_scale.any())

    @property
    def p_empty(self) -> float:
        """The prior probability of the null model."""
        return self.schema.prior.p_empty

    @cached_property
    def variable_features(self) -> NDArray[np.intp]:
        """The feature of each of the urn's variables."""
        grid = self.candidates.grid
        return self.schema.features.of_column[grid.members[grid.first_member[:-1]]]

    @property
    def feature_weights(self) -> Vector:
        """Each feature's weight in the prior: 1 if all are equal, and 0 if it is no candidate."""
        weights = np.zeros(len(self.schema.features.names))
        given = self.candidates.weights
        weights[self.variable_features] = 1.0 if given is None else given
        return weights

    @cached_property
    def is_included(self) -> NDArray[np.bool_]:
        """Whether each of the urn's variables is always active."""
        return np.isin(self.variable_features, self.schema.included)

    @property
    def intercept_scale(self) -> Vector:
        """The scale of the intercept's prior."""
        return self.settled.intercept_scale

    @cached_property
    def capacity(self) -> int:
        """The length of a stored vector."""
        leaf = 1 + len(self.center)
        split = max(self.learner.split_length, split_length(SUBSET, self.max_levels))
        side = 1 if self.learner.right_side_void else leaf
        return stored.capacity(len(self.center), self.m * leaf + self.max_splits * (split + side))

    @cached_property
    def variance_share(self) -> float:
        """A coefficient's prior variance over s², such that f has about the variance s²."""
        if self.learner.factor_square == 1:
            return 1 / self.m
        pmf = self.branching.chances @ self.branching.size_pmfs
        gain = _MONOTONE_GAIN if self.monotone.any() else 1.0
        return float(gain**2 / (self.m * pmf @ self.learner.factor_square ** np.arange(len(pmf))))

    def new_forest(self) -> Forest:
        """Make a forest of constants that are all zero."""
        return new_forest(
            self.m,
            self.branching.rho[self.branching.likeliest],
            self.scale,
            max_levels=self.max_levels,
            max_splits=self.max_splits,
            variance_share=self.variance_share,
            right_side_void=self.learner.right_side_void,
            learn_scale=self.learn_scale,
            cap=self.cap,
            intercept_scale=self.intercept_scale,
            monotone=self.monotone,
            cut_types=self.learner.cut_types,
        )

    def new_urn(self) -> Urn:
        """Make an empty urn."""
        prior = self.schema.prior
        return new_urn(
            self.schema.log_size_pmf,
            dirichlet_parameter(prior, max(self.candidates.n_variables, 1)),
            self.candidates.weights,
            self.max_splits + MAX_SPLITS,
            learns_concentration(prior),
            np.flatnonzero(self.is_included).tolist(),
        )

    def header(self, scale: Vector, urn: Urn) -> Header:
        """Describe a state for its stored form."""
        names_checksum, levels_checksum = self.schema.encoding.checksums
        return Header(
            learner=self.learner.code,
            n_learners=self.m,
            n_columns=len(self.schema.encoding.columns),
            names_checksum=names_checksum,
            levels_checksum=levels_checksum,
            n_used=int(np.count_nonzero(urn.variables["count"])),
            inverse_concentration=urn.totals["inverse_concentration"][0],
            center=self.center,
            scale=scale,
            intercept=np.zeros(len(self.center)),
            schema_checksum=self.schema.checksum,
            cut_shares=tuple(self.learner.cut_types["share"][:HINGED]),
            settled=self.settled,
        )

    def describe(self, forest: Forest, urn: Urn, is_null: bool) -> tuple[Header, NodeRecords, int]:
        """Return a state's header, records and number of splits. The null model has no learners."""
        scale = (self.variance_share * forest.outputs["precision"]) ** -0.5
        header = self.header(np.minimum(scale, self.cap), urn)  # which only rounding passes
        shares = tuple(forest.cut_types["share"][:HINGED].tolist())
        header = header._replace(intercept=forest.intercepts["value"], cut_shares=shares)
        if is_null:
            return header._replace(n_used=0, is_null=True), self._blank_records(), 0
        records: NodeRecords = np.empty(self.capacity)
        length = convert.write_records(forest, self.candidates.grid, records)
        return header, records[:length], urn.totals["n_splits"][0]

    def _blank_records(self) -> NodeRecords:
        return np.tile([LEAF, *np.zeros(len(self.center))], self.m)

    def load(self, vector: Vector) -> tuple[Forest, Urn]:
        """Return the state that a stored vector holds, with each cut in the middle of its bin."""
        draw = stored.read_forest(vector)
        header = draw.header
        if np.array_equal(draw.records, self._blank_records()) and not header.intercept.any():
            # A start, which may have been settled on other rows.
            header = header._replace(center=self.center, scale=self.scale)
        forest = self.new_forest()
        urn = self.new_urn()
        if self.monotone.any() and len(draw.split_columns):  # about where the chain had it
            n_grown = np.count_nonzero(draw.outline["column"][draw.outline["parent"] < 0] >= 0)
            set_split_chance(forest, 0, min((1 + n_grown) / (2 + self.m), self.branching.alpha))
        expected = self.header(self.scale, urn)
        fixed = ("learner", "n_learners", "n_columns", "names_checksum", "levels_checksum")
        if not (
            all(getattr(header, name) == getattr(expected, name) for name in fixed)
            and len(vector) == self.capacity
            and (self.p_empty or not header.is_null)
            and len(draw.split_columns) <= self.max_splits
            and convert.read_records(forest, self.candidates.grid, urn, draw.records, draw.outline)
        ):
            raise ValueError(f"The initial forest of {self.name!r} is from a different model.")
        if learns_concentration(self.schema.prior):
            urn.totals["inverse_concentration"] = header.inverse_concentration
        if self.learn_scale:
            scale = np.minimum(header.scale, self.cap)
            forest.outputs["precision"] = 1 / (self.variance_share * scale**2)
        constants = header.intercept + (header.center - self.center)
        if self.has_intercept:
            forest.intercepts["value"] = constants
        else:
            for output in np.flatnonzero(constants).tolist():
                transform(forest, output, 1.0, constants[output])
        if forest.settings["has_choice"][0]:
            shares = np.append(header.cut_shares, 1 - sum(header.cut_shares))
            forest.cut_types["share"] = shares * (forest.cut_types["concentration"] > 0)
        return forest, urn

    def start(self) -> Vector:
        """Return the stored vector of f = center."""
        header = self.header(np.minimum(self.scale, self.cap), self.new_urn())
        vector = np.empty(self.capacity)
        stored.write_forest(header, self._blank_records(), 0, self.center.mean(), 0, vector)
        return vector
