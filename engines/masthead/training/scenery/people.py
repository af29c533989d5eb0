"""People who stand, sit or swim. They face along x, and the origin is at their feet or seat."""

import numpy as np

from masthead.training.scenery.mesh import Mesh, Paint, ellipsoid, join, tube
from masthead.training.scenery.textures import Pattern, any_colour, grey, vivid

_LEG_M, _SHOULDER_M = 0.85, 0.52


def person(rng: np.random.Generator, *, standing: bool = False) -> Mesh:
    return _body(rng, standing=standing, swimming=False).labelled("sailor")


def swimmer(rng: np.random.Generator) -> Mesh:
    body = _body(rng, standing=False, swimming=True)
    return body.placed((0, 0, rng.uniform(-0.55, -0.3)), roll_rad=rng.normal(0, 0.2)).labelled("sailor")


def _body(rng: np.random.Generator, *, standing: bool, swimming: bool) -> Mesh:
    skin = Paint(np.array([0.88, 0.66, 0.55]) ** rng.uniform(0.8, 2.2) * rng.uniform(0.5, 1))
    shirt, trousers = (Paint(any_colour(share, rng), Pattern.STAINS, 0.3, 2.0) for share in (0.2, 0.05))
    shirt = skin if rng.random() < (0.5 if swimming else 0.05) else shirt
    hair = Paint(grey(0.03, 0.2, rng) * (1.2, 1, 0.8) if rng.random() < 0.7 else any_colour(0.3, rng))
    hip_m = np.array([0, 0, _LEG_M * standing])
    spine_m = np.array([rng.normal(0.05, 0.08), rng.normal(0, 0.04), _SHOULDER_M])
    neck_m, girth = hip_m + spine_m, rng.uniform(0.9, 1.25)
    parts = [
        ellipsoid(hip_m + 0.2 * spine_m, (0.13 * girth, 0.18 * girth, 0.24), shirt),
        ellipsoid(hip_m + 0.65 * spine_m, (0.13 * girth, 0.21 * girth, 0.23), shirt),
        ellipsoid(neck_m + np.array([0.02, 0, 0.14]), (0.095, 0.08, 0.125), skin),
        ellipsoid(neck_m + np.array([-0.01, 0, 0.18]), (0.105, 0.09, 0.1), hair),
    ]
    if rng.random() < 0.4:
        vest = Paint(vivid(rng) if rng.random() < 0.5 else np.array([0.95, rng.uniform(0.15, 0.45), 0.1]), contrast=0.3)
        parts.append(ellipsoid(hip_m + 0.6 * spine_m, (0.19 * girth, 0.2 * girth, 0.27), vest))
    if not swimming and rng.random() < 0.15:
        parts.append(ellipsoid(neck_m + np.array([0, 0, 0.22]), (0.2, 0.2, 0.035), Paint(any_colour(0.4, rng))))
    for side in (-1, 1):
        shoulder_m = neck_m + np.array([0, side * 0.2 * girth, -0.06])
        raised = rng.random() < (0.3 if swimming else 0.08)
        elbow_m = shoulder_m + rng.normal((0.08, side * 0.08, 0.2 if raised else -0.24), 0.05)
        hand_m = elbow_m + rng.normal((0.15, 0, 0.22 if raised else -0.08), 0.1)
        parts += [
            tube([shoulder_m, elbow_m], 0.055, shirt),
            tube([elbow_m, hand_m], 0.042, (skin, shirt)[rng.integers(2)]),
        ]
        thigh_m, shin_m = ((0.03, 0, -0.43), (-0.03, 0, -0.42)) if standing else ((0.4, 0, 0.08), (0.25, 0, -0.3))
        path_m = hip_m + np.cumsum([(0, side * 0.09, 0), rng.normal(thigh_m, 0.04), shin_m], axis=0)
        parts.append(tube(path_m, 0.08, trousers))
    return join(parts)
