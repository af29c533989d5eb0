"""Makes the README's moving picture. The reference planner sails three simulated missions by a real daemon's scenes.

python scripts/draw_steering.py docs/steering.gif
"""

import io
import sys
from dataclasses import replace

from PIL import Image

from masthead.cli.own_daemon import own_daemon
from masthead.client import Client
from masthead.evaluation.trial.judge import sail
from masthead.evaluation.trial.picture import draw_voyage, new_figure
from masthead.evaluation.trial.plan import Run

TITLES = {"berth": "Leaving a berth", "channel": "A buoyed channel", "crossing": "A boat crosses ahead"}
SCENES_PER_PICTURE, PICTURE_MS, PAUSE_MS = 7, 140, 1500


def snapshots(mission, client):
    steps = []
    run = Run(mission=mission, rig="OS1-64", height_m=1.8, speed_mps=2.0, seed=1)
    voyage = sail(run, client, lambda voyage: steps.append(replace(voyage, path=voyage.path.copy())))
    return [*steps[::SCENES_PER_PICTURE], voyage]


def picture(missions, number):
    figure = new_figure((10.5, 4.3), legend_columns=6)
    for axes, (title, voyages) in zip(figure.subplots(1, len(missions)), missions.items(), strict=True):
        draw_voyage(axes, voyages[-1], "")
        limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}  # The whole path is in view from the start.
        axes.clear()
        voyage = voyages[min(number, len(voyages) - 1)]
        draw_voyage(axes, voyage, f"{title}: {voyage.time_s:.0f} s")
        axes.set(**limits, xticks=[], yticks=[])
    figure.savefig(file := io.BytesIO(), format="png")
    return Image.open(file).convert("RGB")


def main(path):
    with own_daemon("none") as daemon, Client(daemon.address, allow_replay=True, allow_expired=True) as client:
        missions = {title: snapshots(mission, client) for mission, title in TITLES.items()}
    pictures = [picture(missions, number) for number in range(max(map(len, missions.values())))]
    palette = pictures[len(pictures) // 2].quantize(128, Image.Quantize.MAXCOVERAGE)
    *rest, last = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    # The finished voyages come first, since some viewers show only one picture.
    last.save(path, save_all=True, append_images=rest, duration=[PAUSE_MS] + [PICTURE_MS] * len(rest), loop=0)


if __name__ == "__main__":
    main(sys.argv[1])
