"""Bringing a chain's warnings to the user, once for a fit, from whichever process it runs in."""

import os
import uuid
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from pymc.stats.convergence import SamplerWarning, WarningType

from .._findings import Finding
from .._validation import warn

_reported: set[Hashable] = set()  # each fit and cause that this process has shown


class Reporter:
    """Warns in the user's own process. From any other, it sends a statistic that PyMC logs."""

    def __init__(self, is_silent: bool) -> None:
        self._is_silent = is_silent
        self._step = uuid.uuid4().hex
        self._process = os.getpid()

    def report(self, findings: Iterable[Finding], fit: Hashable) -> SamplerWarning | None:
        """Show the findings whose causes are new to a fit, or return what will."""
        keyed = {(self._step, fit, each.cause): each.message() for each in findings}
        if self._is_silent or not keyed:
            return None
        if os.getpid() != self._process:
            return _InTransit(WarningType.BAD_PARAMS, "", "debug", extra=keyed)
        for message in _new(keyed):
            warn(message)
        return None


class _InTransit(SamplerWarning):  # type: ignore[misc]
    """Only the user's process, which unpickles this, knows what other chains have said."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.extra,)


def _arrived(keyed: Mapping[Hashable, str]) -> SamplerWarning | None:
    message = "\n".join(_new(keyed))
    return SamplerWarning(WarningType.BAD_PARAMS, message, "error") if message else None


def _new(keyed: Mapping[Any, str]) -> list[str]:
    messages = [message for key, message in keyed.items() if key not in _reported]
    _reported.update(keyed)
    return messages
