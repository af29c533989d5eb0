"""The bird's-eye grid: occupied, free and unknown."""

from masthead.perception.grid.mapper import GridMapper, memory_s

__all__ = ["GridMapper", "memory_s"]
