"""The colours that the pictures of a scene and of a trial share."""

from collections.abc import Mapping

from matplotlib.patches import Patch

FOREGROUND, BACKGROUND = "#e8edf2", "#10161d"
FREE, LIKELY_WATER, UNKNOWN, OCCUPIED = "#17557e", "#274356", "#2b3138", "#f0b429"


def legend_patches(colours: Mapping[str, str]) -> list[Patch]:
    """A legend's entry for each name."""
    return [
        Patch(facecolor=colour, edgecolor=FOREGROUND, linewidth=0.3, label=name) for name, colour in colours.items()
    ]
