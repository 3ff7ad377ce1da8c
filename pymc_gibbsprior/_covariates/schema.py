"""What a trace must know about an ensemble besides its forests. See docs/format.md."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._kernels.stored import FORMAT_VERSION
from .._prior import GibbsPrior, prior_from_dict, prior_to_dict
from .encoding import Column, Encoding
from .features import Features
from .tables import Label


@dataclass(frozen=True)
class Schema:
    """The columns, features, prior and outputs of an ensemble."""

    encoding: Encoding
    features: Features
    prior: GibbsPrior
    n_candidates: int
    outputs: list[Label] | None  # None where f is a vector

    def to_bytes(self) -> NDArray[np.uint8]:
        """Write the schema as JSON, in an array that any trace backend can hold."""
        fields = {
            "version": FORMAT_VERSION,
            "columns": self.encoding.columns,
            "features": self.features.names,
            "feature_of_column": self.features.of_column.tolist(),
            "prior": prior_to_dict(self.prior),
            "n_candidates": self.n_candidates,
            "outputs": self.outputs,
        }
        return np.frombuffer(json.dumps(fields, separators=(",", ":")).encode(), np.uint8).copy()

    @classmethod
    def from_bytes(cls, data: NDArray[np.uint8]) -> Self:
        """Undo `to_bytes`."""
        fields = json.loads(np.asarray(data, dtype=np.uint8).tobytes())
        if fields["version"] != FORMAT_VERSION:
            raise ValueError(
                f"The trace has format version {fields['version']}. Upgrade pymc_gibbsprior."
            )
        columns = tuple(
            Column(name, kind, tuple(levels)) for name, kind, levels in fields["columns"]
        )
        return cls(
            Encoding(columns),
            Features(fields["features"], np.array(fields["feature_of_column"])),
            prior_from_dict(fields["prior"]),
            fields["n_candidates"],
            fields["outputs"],
        )
