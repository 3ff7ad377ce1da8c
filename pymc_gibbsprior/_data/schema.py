"""What a trace must know about an ensemble besides its forests. See docs/format.md."""

import json
import operator
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from .._prior import GibbsPrior, log_size_pmf, prior_from_dict, prior_to_dict
from .encoding import Column, Encoding
from .features import Features
from .tables import Dtype, Label

# Apart from the forest's version. While it stays, PyMC finds a rebuilt model's data unchanged.
SCHEMA_VERSION = 1
_DTYPES = (*get_args(Dtype.__value__), "coded")


def schema_checksum(data: NDArray[Any]) -> int:
    """Return a number above 0 for the bytes of a schema."""
    return 1 + zlib.crc32(data.astype(np.uint8).tobytes())


@dataclass(frozen=True)
class Schema:
    """The columns, features, prior and outputs of an ensemble."""

    encoding: Encoding
    features: Features
    prior: GibbsPrior
    n_candidates: int
    outputs: list[Label] | None  # None where f is a vector
    included: tuple[int, ...] = ()  # the places of the features that are always active

    @cached_property
    def checksum(self) -> int:
        """The number by which a draw shows that it belongs to this schema."""
        return schema_checksum(self.to_bytes())

    @property
    def log_size_pmf(self) -> NDArray[np.float64]:
        """The log prior of the number of active features, with the included ones."""
        return log_size_pmf(self.prior, max(self.n_candidates, 1), len(self.included))

    def to_bytes(self) -> NDArray[np.uint8]:
        """Write the schema as JSON, in an array that any trace backend can hold."""
        fields = {
            "version": SCHEMA_VERSION,
            "columns": self.encoding.columns,
            "features": self.features.names,
            "feature_of_column": self.features.of_column.tolist(),
            "prior": prior_to_dict(self.prior),
            "n_candidates": self.n_candidates,
            "outputs": self.outputs,
        }
        if self.included:
            fields["included"] = self.included
        return np.frombuffer(json.dumps(fields, separators=(",", ":")).encode(), np.uint8).copy()

    @classmethod
    def from_bytes(cls, data: NDArray[np.uint8]) -> Self:
        """Undo `to_bytes`. Raise a ValueError if the bytes are no schema."""
        try:
            with np.errstate(invalid="ignore"):
                fields = json.loads(np.asarray(data).astype(np.uint8).tobytes())
            version = fields["version"]
            if not version > SCHEMA_VERSION:
                return cls._from_fields(fields)
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise ValueError(
                "The ensemble's schema, in the trace's constant_data, is damaged. It cannot be "
                "edited, or joined with another fit's."
            ) from error
        raise ValueError(f"The trace has schema version {version}. Upgrade pymc_gibbsprior.")

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        columns = [Column(name, dtype, tuple(levels)) for name, dtype, levels in fields["columns"]]
        names = fields["features"]
        of_column = np.array(fields["feature_of_column"], dtype=np.intp)
        included = tuple(fields.get("included", ()))
        if not (
            of_column.shape == (len(columns),)
            and set(of_column) == set(range(len(names)))
            and len({column.name for column in columns}) == len(columns)
            and len(set(names)) == len(names)
            and all(column.dtype in _DTYPES for column in columns)
            and operator.index(fields["n_candidates"]) in range(len(names) + 1)
            and set(included) <= set(range(len(names)))
        ):
            raise ValueError("The fields disagree.")
        return cls(
            Encoding(tuple(columns)),
            Features(names, of_column),
            prior_from_dict(fields["prior"]),
            fields["n_candidates"],
            None if fields["outputs"] is None else list(fields["outputs"]),
            included,
        )
