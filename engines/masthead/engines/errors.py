"""The errors that a model raises."""

from masthead.messages import MastheadError


class EngineError(MastheadError):
    """A model could not be built, loaded or run, or gave the wrong answer."""


class GpuError(EngineError):
    """The GPU or the process that uses it failed. Unlike a bad graph or a missing library, a retry may cure this."""
