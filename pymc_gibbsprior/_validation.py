"""Checks of scalar arguments, the stated limits, and warnings that point at the user's line."""

import math
import numbers
import warnings
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

MAX_ROWS = 10_000_000
MAX_COLUMNS = 1_000_000
MAX_LEVELS = 5_000
MAX_LEARNERS = 10_000
MAX_OUTPUTS = 200
MAX_TOTAL_SPLITS = 200_000


def check_integer(name: str, value: object, low: int, high: float = math.inf) -> int:
    """Return `value` as an int, or raise an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError(f"`{name}` must be an integer, not {value!r}.")
    if not low <= int(value) <= high:
        allowed = f"at least {low}" if math.isinf(high) else f"from {low} to the limit of {high:,}"
        raise ValueError(f"`{name}` must be {allowed}, not {value}.")
    return int(value)


def check_real(name: str, value: object, valid: Callable[[float], bool], allowed: str) -> float:
    """Return `value` as a float, or raise an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not valid(float(value)):
        raise ValueError(f"`{name}` must be a number {allowed}, not {value!r}.")
    return float(value)


def check_flags(**flags: bool) -> None:
    """Refuse anything but True and False."""
    for name, flag in flags.items():
        if flag not in (True, False):
            raise ValueError(f"`{name}` must be True or False, not {flag!r}.")


def tail_of(ci_prob: object) -> float:
    """Return the probability on each side of an equal-tailed interval."""
    return (1 - check_real("ci_prob", ci_prob, lambda p: 0 < p < 1, "between 0 and 1")) / 2


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    items = list(items)
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def name_id(name: str) -> int:
    """Return the number that stands for a variable's name in a trace, and 0 for none."""
    return zlib.crc32(name.encode())


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning from the nearest line outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))
