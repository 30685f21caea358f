"""Following a clip. The check reads the bundled file itself, not the session's copy on the robot."""

from functools import cache

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.motion import CLEAR, TOUCH, Motion, percent, wrapped
from p2p.benchmarks.suite.paths import FOLDER

REAR_UP = FOLDER / "rear_up.npz"
"""HalfCheetah rears up by 50° over its back foot, holds that for 0.6 s and comes down, in 3 s."""
LEAD_IN = 2.0
"""The most seconds that it may take to begin."""


@cache
def rearing() -> Motion:
    """The clip at HalfCheetah's control step."""
    from p2p.benchmarks.suite.trajectory import from_qpos, gymnasium_scene

    scene = gymnasium_scene("HalfCheetah-v5")
    with np.load(REAR_UP) as file:
        qpos, drawn = file["qpos"], np.arange(len(file["qpos"])) * file["dt"]
    times = np.arange(round(drawn[-1] / scene.dt) + 1) * scene.dt
    return from_qpos(scene, np.column_stack([np.interp(times, drawn, values) for values in qpos.T]))


def _shape(m: Motion) -> np.ndarray:
    """(parts, T, 3) from the point on the floor below its middle."""
    return np.array([m.places[name] for name in m.body]) - np.pad(m.path, [(0, 0), (0, 1)])


@checks(
    "HalfCheetah-v5", "Imitate the clip", seconds=5, options=f"--motion {REAR_UP.name}", clip=str(REAR_UP)
)
def rear_up(m: Motion) -> list[Demand]:
    clip = rearing()
    stretches = [m[start : start + len(clip.height)] for start in range(m.frames(LEAD_IN) + 1)]
    errors = [np.linalg.norm(_shape(stretch) - _shape(clip), axis=2) for stretch in stretches]
    played, error = min(zip(stretches, errors, strict=True), key=lambda pair: pair[1].mean())
    rise, peak = -wrapped(played.pitch).min(), -clip.pitch.min()
    return [
        Demand("the parts' mean distance from the clip's", error.mean(), "m", most=0.1),
        Demand("that distance at the worst moment", error.mean(0).max(), "m", most=0.25),
        Demand(
            "the joints' mean difference from the clip's",
            np.abs(played.hinges - clip.hinges)[:, 1:].mean(),
            "°",
            most=20,
        ),
        Demand("the torso's greatest nose-up angle", rise, "°", 0.8 * peak, 1.2 * peak),
        Demand("the time on the back foot", percent(played.gap("bfoot") < CLEAR), "%", least=70),
        Demand(
            "the front foot's least gap once it is down", played.last(0.4).gap("ffoot").min(), "m", most=0.05
        ),
        Demand("the body's least gap to the floor", played.gap(*m.trunk).min(), "m", least=TOUCH),
        Demand("the greatest distance from where the clip began", played.strayed.max(), "m", most=1),
    ]
