"""An imaging radar's points, and an outside detector's contacts, to objects."""

from masthead.perception.radar.contacts import ContactStage
from masthead.perception.radar.stage import RadarStage

__all__ = ["ContactStage", "RadarStage"]
