"""Array types. An annotation gives the dtype, and the names of the axes in order."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Bytes = NDArray[np.uint8]
type Records = NDArray[np.void]  # compiled code reads a record's fields as attributes

type PerOutput = Annotated[Floats, "outputs"]
type Fit = Annotated[Floats, "outputs, rows"]
type Codes = Annotated[Floats, "rows, columns"]  # X, with levels as their places and NaN if missing
