"""An imaging radar's points, and an outside detector's contacts, to objects."""

from masthead.perception.radar.contacts import look_at_contacts
from masthead.perception.radar.stage import RadarStage

__all__ = ["RadarStage", "look_at_contacts"]
