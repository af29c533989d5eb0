"""Runs the pipeline over a sequence and scores its tracks."""

from pathlib import Path

from masthead.evaluation.autoferry import autoferry_scoring_frames
from masthead.evaluation.roadstead import TruthRecorder
from masthead.evaluation.track_scores import ScoringFrame
from masthead.messages import Source
from masthead.recordings import open_recording
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.session import Session
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar, Simulator
from masthead.sim.traffic import roadstead

DURATION_S = 30.0
SCORED_EVERY = 2  # frames


def roadstead_simulator(seed: int, *, camera: bool, duration_s: float = DURATION_S) -> Simulator:
    cameras = [Camera(rate_hz=2.5)] if camera else []
    return Simulator(
        roadstead(seed, duration_s), [Lidar(columns=1024), Radar(rate_hz=10), *cameras, Imu(), Gnss()], seed
    )


def simulated_run(seed: int, toolkit: Toolkit, duration_s: float = DURATION_S) -> list[ScoringFrame]:
    simulator = roadstead_simulator(seed, camera=toolkit.model is not None, duration_s=duration_s)
    recorder, session = TruthRecorder(simulator.world), Session(simulator.rig, toolkit)
    scenes = ((frame, session.step(frame).scene) for frame in simulator.frames(duration_s))
    return [recorder.truth(frame).against(scene.tracks) for frame, scene in scenes][::SCORED_EVERY]


def autoferry_run(detections: Path, toolkit: Toolkit) -> list[ScoringFrame]:
    frames = list(open_recording(detections).takes)
    if not frames:
        return []
    session = Session(frames[0].rig, toolkit, Source.REPLAY)
    scenes = (session.step(recorded.frame).scene for recorded in frames)
    reports = ((scene.stamp_ns / 1e9, scene.own_ship.position_m, scene.tracks) for scene in scenes)
    return list(autoferry_scoring_frames(detections, reports))
