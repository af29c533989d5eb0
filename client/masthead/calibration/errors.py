"""Calibration errors."""

from collections.abc import Mapping

from masthead.messages import MastheadError


class UnusablePoseError(Exception):
    """One pose cannot be used. The message gives the reason."""


class CalibrationError(MastheadError):
    """The poses give no reliable calibration. `rejected` has the reason for each pose that was left out."""

    def __init__(self, cause: str, rejected: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.rejected = dict(rejected or {})
