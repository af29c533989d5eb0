"""Perception settings that do not describe the boat."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from masthead.messages.rig import ANY_CASE, Settings

MAX_GRID_CELLS_A_SIDE = 2000
USUAL_VALID_FOR_S = 1.0

Association = Literal["kalman", "appearance", "motion", "both"]


class PerceptionConfig(Settings):
    grid_size_m: float = Field(default=200.0, ge=10, le=10_000)
    grid_resolution_m: float = Field(default=0.5, ge=0.05, le=20)
    smallest_obstacle_m: float = Field(default=0.5, ge=0.2, le=5)
    """Water is free where something this wide and this high would have been seen."""
    top_speed_mps: float = Field(default=5.0, ge=0, le=50)
    """How fast a thing may come out of water that no sensor watches."""
    lowest_craft_m: float = Field(default=1.0, ge=0.2, le=10)
    """The height of the lowest craft that may come from hiding straight into the blind ring."""
    touching_m: float = Field(default=0.5, ge=0.05, le=5)
    """A LiDAR's returns that are closer together than this are one object."""
    outline_water_m2: float = Field(default=10.0, ge=1, le=10_000)
    """A shore is cut into parts until no outline could cover more open water than this."""
    confirming_detections: float = Field(default=2.5, ge=0.5, le=100)
    """A track is confirmed when the existence of its detections adds up to this."""
    risk_horizon_s: float = Field(default=60.0, ge=1, le=3600)
    """How far ahead each track's least clearance is looked for."""
    caution_clearance_m: float = Field(default=10.0, gt=0, le=10_000)
    """A track under way that comes this near gets CAUTION. One at rest gets it at 0.3 of this."""
    alarm_clearance_m: float = Field(default=2.0, gt=0, le=10_000)
    alarm_time_s: float = Field(default=30.0, ge=1, le=3600)
    """A track that comes within `alarm_clearance_m` in this time gets ALARM."""
    association: Annotated[Association, ANY_CASE] = "appearance"
    """Which recurrent networks add to the Kalman filter's association cost."""

    @property
    def grid_cells_a_side(self) -> int:
        return round(self.grid_size_m / self.grid_resolution_m)

    @model_validator(mode="after")
    def _grid_fits(self) -> "PerceptionConfig":
        if not 2 <= self.grid_cells_a_side <= MAX_GRID_CELLS_A_SIDE:
            raise ValueError(f"the grid must have 2 to {MAX_GRID_CELLS_A_SIDE} cells a side")
        return self
