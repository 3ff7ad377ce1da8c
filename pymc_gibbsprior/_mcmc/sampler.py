"""One chain of one ensemble, between its stored vectors: its state, and all that it has learned."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from .._data.grid import read_rows
from .._ensemble.prior import Ensemble
from .._kernels.arrays import Codes
from .._kernels.stored.vector import StoredVector, intercept_change
from .adaptation import Adaptation
from .adaptation.start import regrow
from .chain import Chain, Snapshot
from .draw import Report, Rest, draw
from .group_layout import Rivals
from .paths import Path
from .relevance import relevant_features
from .updates.null_model import draw_unused_learners


@dataclass(frozen=True)
class SamplerState:
    """All that a sampler's future draws depend on, but for its random numbers."""

    chain: Snapshot | None  # None before the first draw
    last_stored: bytes
    adaptation: Adaptation
    learned: list[Any]  # by each path


class Sampler:
    """Makes the draws of an ensemble. Each takes the first of the `paths` that is open."""

    adaptation: Adaptation
    _chain: Chain | None
    _last_stored: bytes

    def __init__(self, ensemble: Ensemble, codes: Codes, paths: Sequence[Path]) -> None:
        self.ensemble = ensemble
        self.codes = codes
        self.rows = read_rows(codes, ensemble.candidates.grid, ensemble.learner.needs_values)
        self.paths = paths
        self.reset(Adaptation(0))

    def reset(self, adaptation: Adaptation) -> None:
        """Forget the chain, and all that tuning has learned."""
        self._chain, self._last_stored, self.adaptation = None, b"", adaptation
        for path in self.paths:
            path.reset()

    def load_kernels(self, rest: Rest) -> None:
        """Call every kernel that a chain will, on one that is then dropped."""
        vector, rng = self.ensemble.start(), np.random.default_rng(0)
        chain = self.resume(vector)
        report = self.draw(chain, rest, False, rng)
        self.store(chain, vector, rng, report)
        report.target.likelihood.given_latent(chain.fit, rng)
        regrow(chain, 0, rng)
        chain.stretch(0, 1.0)
        chain.shift_prior(0)
        if self.ensemble.p_empty:
            draw_unused_learners(chain, rng)
        self.reset(self.adaptation)

    def resume(self, vector: StoredVector) -> Chain:
        """Return the chain. It starts anew unless this is the forest that it last stored.

        Another ensemble's location shift may have changed that forest's intercept.
        """
        if self._chain is not None and vector.tobytes() == self._last_stored:
            return self._chain
        last = np.frombuffer(self._last_stored)
        change = None if self._chain is None else intercept_change(last, vector)
        if self._chain is None or change is None:
            self._chain = Chain(self.ensemble, self.codes, self.rows, vector)
        else:
            for output in np.flatnonzero(change).tolist():
                self._chain.shift(output, change[output])
        self._last_stored = vector.tobytes()
        return self._chain

    def draw(self, chain: Chain, rest: Rest, tuning: bool, rng: Generator) -> Report:
        """Make one draw."""
        return draw(chain, self.paths, self.adaptation, rest, tuning, rng)

    def store(
        self,
        chain: Chain,
        out: StoredVector,
        rng: Generator,
        report: Report | None,
        rivals: Rivals | None = None,
    ) -> None:
        """Write the chain's stored form. With its draw's report, that has the relevant features."""
        table = (self.codes, self.ensemble.schema.features.of_column)
        judge = report and functools.partial(
            relevant_features, *table, report.target.likelihood, rivals=rivals
        )
        chain.store(out, rng, judge)
        self._last_stored = out.tobytes()

    @property
    def state(self) -> SamplerState:
        """The chain, and all that tuning has learned. Copy it to keep it."""
        snapshot = None if self._chain is None else self._chain.snapshot()
        learned = [path.learned for path in self.paths]
        return SamplerState(snapshot, self._last_stored, self.adaptation, learned)

    @state.setter
    def state(self, state: SamplerState) -> None:
        self._chain = None
        if state.chain is not None:
            self._chain = Chain(self.ensemble, self.codes, self.rows, self.ensemble.start())
            self._chain.restore(state.chain)
        self._last_stored = state.last_stored
        self.adaptation = state.adaptation
        for path, learned in zip(self.paths, state.learned, strict=True):
            path.learned = learned

    def __getstate__(self) -> dict[str, object]:
        """Leave out the chain, whose arrays must be aligned, and keep its snapshot."""
        return self.__dict__ | {"_chain": None, "state": self.state}

    def __setstate__(self, fields: dict[str, object]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
