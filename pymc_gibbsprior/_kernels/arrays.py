"""Array types. An annotation gives the dtype, and the names of the axes in order."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Bytes = NDArray[np.uint8]
type Records = NDArray[np.void]  # compiled code reads a record's fields as attributes
type Record = Any  # one of them, whose fields a type checker cannot see

type PerOutput = Annotated[Floats, "outputs"]
type PerVariable = Annotated[Floats, "variables"]
type Fit = Annotated[Floats, "outputs, rows"]
type PaddedFit = Annotated[Floats, "outputs, padded rows"]  # to whole vectors of `lanes.WIDTH`
type PaddedRows = Annotated[Floats, "padded rows"]
type Codes = Annotated[Floats, "rows, columns"]  # X, with levels as their places and NaN if missing
