"""A shore client behind 64 kbit/s, 600 ms round trips and outages of 10 s, with mutual TLS."""

import statistics
import tempfile
import threading
import time
from pathlib import Path

from harness import feed_live, harbour

from masthead.client import Client, pace_for
from masthead.messages import Layer, Role, Status
from masthead.server.runtime.certificates import issue
from tests.relay import Relay
from tests.support import running_daemon

KBPS, ROUND_TRIP_S, UP_S, OUTAGE_S, SPELLS = 64, 0.6, 30.0, 10.0, 3


def main(certs):
    issue(certs, [], [])
    (rig, frames), done, came, spells = harbour(), threading.Event(), [], []
    with (
        running_daemon("--certs", certs / "daemon") as daemon,
        Client(daemon.address, certs=certs / "feeder") as sensors,
        sensors.feed(rig) as feeder,
        Relay(daemon.address, KBPS * 1000, ROUND_TRIP_S) as link,
        Client(link.address, certs=certs / "watcher", role=Role.WATCHER, allow_expired=True) as shore,
    ):

        def watch():
            sequence = 0
            for scene in shore.watch([Layer.TRACKS, Layer.GRID], **pace_for(KBPS)):
                if scene.sequence > sequence and scene.status is not Status.BLIND:
                    came.append((time.time(), scene))
                sequence = scene.sequence

        feeding = threading.Thread(target=feed_live, args=(feeder, frames, 10, lambda: not done.is_set()))
        feeding.start()
        time.sleep(2)
        threading.Thread(target=watch, daemon=True).start()
        for spell in range(SPELLS):
            time.sleep(OUTAGE_S if spell else 0)
            link.up, start_s = True, time.time()
            time.sleep(UP_S)
            link.up = False
            spells.append([(s - start_s, s - scene.stamp_ns / 1e9, scene) for s, scene in came if s >= start_s])
        done.set()
        feeding.join()
    for number, spell in enumerate(spells):
        times_s, ages_s, scenes = zip(*spell, strict=True)
        rate_hz, stated_s = (len(spell) - 1) / (times_s[-1] - times_s[0]), [scene.age_s for scene in scenes]
        print(f"Spell {number + 1}: the first scene after {times_s[0]:.1f} s, then {rate_hz:.2f} Hz")
        print(f"  true age {statistics.median(ages_s):.2f} s, and at worst {max(ages_s):.2f} s")
        print(f"  stated age {min(stated_s):.2f} to {max(stated_s):.2f} s")
        print(
            f"  {min(len(s.tracks) for s in scenes)} tracks or more", {s.grid.resolution_m for s in scenes}, "m cells"
        )
    print(f"Left out of the last: {', '.join(scenes[-1].omitted) or 'nothing'}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
