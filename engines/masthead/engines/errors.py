"""What goes wrong with a model."""

from masthead.messages import MastheadError


class EngineError(MastheadError):
    """A model could not be built, loaded or run, or gave the wrong answer."""
