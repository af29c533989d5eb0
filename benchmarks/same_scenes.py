"""Shows whether a change to the code has changed any scene. Today's daemon and a commit's take the same frames.

python benchmarks/same_scenes.py COMMIT [VOYAGE...] [--keep FOLDER]
"""

import argparse
import os
import pickle
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
from harness import checked_out
from voyages import VOYAGES

from masthead.client import Client
from masthead.evaluation.differences import Differences
from masthead.messages import Source
from masthead.messages.codec import decode_scene, encode_scene
from masthead.v1 import scene_pb2
from tests.support import running_daemon

SAME = 1e-3  # in metres, and in metres a second


def kept(path, make):
    if not path.exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def scenes_of(daemon, rig, frames):
    with Client(daemon.address) as client, client.feed(rig, Source.SIMULATION) as feeder:
        return [encode_scene(feeder.send(frame).scene).SerializeToString() for frame in frames]


def is_close(before, after, *fields):
    old, new = (
        np.concatenate([[], *(np.array(getattr(item, field), float).ravel() for item in items for field in fields)])
        for items in (before, after)
    )
    return old.shape == new.shape and np.allclose(old, new, 0, SAME, equal_nan=True)


def report(name, before, after):
    differences, close_detections, close_tracks, same_health = Differences(), 0, 0, 0
    for number, pair in enumerate(zip(before, after, strict=True)):
        messages = [scene_pb2.Scene.FromString(each) for each in pair]
        differences.add(*messages, number / 10)
        old, new = map(decode_scene, messages)
        close_detections += is_close(old.detections, new.detections, "position_m", "outline_m")
        close_tracks += is_close(old.tracks, new.tracks, "id", "position_m", "velocity_mps", "outline_m")
        same_health += [(s.state, s.detail) for s in old.sensors] == [(s.state, s.detail) for s in new.sensors]
    print(f"{name}: of {len(after)} scenes, {same_health} have the same health. Within 1 mm, ", end="")
    print(f"{close_detections} have the same detections and {close_tracks} the same tracks")
    if differences.first_s is not None:
        print("\n".join(f"  {heading.strip()}: {text}" for heading, text in differences.lines().items()))


def main(stack):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("voyages", nargs="*", help=f"any of: {'; '.join(VOYAGES)}")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the frames and the commit's scenes between runs")
    arguments = parser.parse_args()
    folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (source := folder / arguments.commit).mkdir(parents=True, exist_ok=True)
    os.environ["MASTHEAD_STAGE_TIMEOUT_S"] = "120"  # On a busy machine, a stage that timed out would change a scene.
    earlier = cache(lambda: stack.enter_context(running_daemon(env=checked_out(arguments.commit, source))))
    today = stack.enter_context(running_daemon())
    for name in arguments.voyages or VOYAGES:
        voyage = kept(folder / f"{name}.pickle", VOYAGES[name])
        before = kept(source / f"{name}.pickle", lambda voyage=voyage: scenes_of(earlier(), *voyage))
        report(name, before, scenes_of(today, *voyage))


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources)
