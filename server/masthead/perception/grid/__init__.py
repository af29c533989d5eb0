"""The bird's-eye grid: occupied, free and unknown."""

from masthead.perception.grid.mapper import GridMapper

__all__ = ["GridMapper"]
