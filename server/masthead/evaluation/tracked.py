"""Runs the pipeline over a sequence and scores its tracks."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from masthead.evaluation.autoferry import autoferry_moments
from masthead.evaluation.roadstead import Witness
from masthead.evaluation.track_scores import Moment
from masthead.messages import Frame, MastheadError, Scene
from masthead.perception import Pipeline
from masthead.recordings import open_recording
from masthead.server.admission import Admission
from masthead.server.toolkit import Toolkit
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar, Simulator
from masthead.sim.traffic import roadstead

DURATION_S = 30.0
SCORED_EVERY = 2  # frames


def roadstead_simulator(seed: int, *, camera: bool, duration_s: float = DURATION_S) -> Simulator:
    cameras = [Camera(rate_hz=2.5)] if camera else []
    return Simulator(
        roadstead(seed, duration_s), [Lidar(columns=1024), Radar(rate_hz=10), *cameras, Imu(), Gnss()], seed
    )


def scenes_of(pipeline: Pipeline, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Scene]]:
    admission = Admission(pipeline.rig)
    for frame in frames:
        scene = pipeline.step(admission.admit_all(frame))
        if scene.failures:
            raise MastheadError(f"the {scene.failures[0].stage} stage failed: {scene.failures[0].cause}")
        yield frame, scene


def simulated_run(seed: int, toolkit: Toolkit, duration_s: float = DURATION_S) -> list[Moment]:
    simulator = roadstead_simulator(seed, camera=toolkit.model is not None, duration_s=duration_s)
    witness, scenes = Witness(simulator.world), scenes_of(toolkit.pipeline(simulator.rig), simulator.frames(duration_s))
    return [witness.truth(frame).against(scene.tracks) for frame, scene in scenes][::SCORED_EVERY]


def autoferry_run(detections: Path, toolkit: Toolkit) -> list[Moment]:
    takes = list(open_recording(detections).takes)
    scenes = scenes_of(toolkit.pipeline(takes[0].rig), (take.frame for take in takes)) if takes else iter(())
    reports = ((scene.stamp_ns / 1e9, scene.own_ship.position_m, scene.tracks) for _, scene in scenes)
    return list(autoferry_moments(detections, reports))
