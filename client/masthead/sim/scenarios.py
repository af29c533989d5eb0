"""Ready-made worlds."""

from masthead.sim import fleet
from masthead.sim.motion import Course, OwnBoat, Sea
from masthead.sim.world import Body, World


def harbour() -> World:
    """Northwards along a quay and through a pair of buoys, in a chop. The first body crosses ahead."""
    return World(
        bodies=(
            Body(fleet.motorboat(8), Course(42, 62, heading_deg=265, speed_mps=3.5)),
            Body(fleet.sailboat(10, fleet.NAVY), Course(16, 105, heading_deg=175, speed_mps=2.0)),
            Body(fleet.kayak(), Course(-16, 22, heading_deg=10, speed_mps=1.0)),
            Body(fleet.buoy(colour=fleet.RED), Course(-7, 36)),
            Body(fleet.buoy(colour=fleet.GREEN), Course(8, 38)),
            Body(fleet.motorboat(11, fleet.RED), Course(-29, 18, heading_deg=0)),
            Body(fleet.quay(70), Course(-36, 10, heading_deg=0)),
        ),
        own=OwnBoat(Course(0, 0, heading_deg=0, speed_mps=2.0), roll_deg=5, pitch_deg=2, swing_deg=2),
        sea=Sea(wave_height_m=0.2, return_share=0.05),
    )
