"""The two ways in which calibration says no."""

from collections.abc import Mapping

from masthead.messages import MastheadError


class UnusablePoseError(Exception):
    """One pose is no good. The message is the reason."""


class CalibrationError(MastheadError):
    """The poses give no answer that can be trusted. `rejected` has the reason for each pose that was left out."""

    def __init__(self, cause: str, rejected: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.rejected = dict(rejected or {})
