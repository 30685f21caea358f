"""Draws what `test_rendering` looks at, into the folder given. MUJOCO_GL is read when mujoco is imported."""

import sys
from contextlib import closing
from pathlib import Path
from typing import get_args

import numpy as np

from p2p.envs.catalog import ENV_IDS
from p2p.envs.conditions import Conditions
from p2p.envs.mujoco.render import MujocoRenderer
from p2p.envs.shot import Camera, Overlay, Shot
from p2p.envs.trajectory import Episode
from p2p.envs.video import Film, frame_rate, play, write_video
from tests.envs.helpers import flailing, loaded, standing, thrown

SIZE = (160, 120)


def silhouettes(env_id, ep):
    """Per frame, the pixels that change when the robot and its task objects are made invisible."""
    frames = np.linspace(0, len(ep) - 1, 5, dtype=int)
    with closing(MujocoRenderer(loaded(env_id), ep, Shot(size=SIZE))) as renderer:
        shown = np.array([renderer.draw(frame) for frame in frames])
        model = renderer._model
        model.geom_group[model.geom_bodyid > 0] = 5
        return np.abs(shown.astype(int) - [renderer.draw(frame) for frame in frames]).max(3) > 12


def main(folder):
    pictures = {env_id: silhouettes(env_id, flailing(env_id).episode(0)) for env_id in ENV_IDS}
    qpos, qvel = standing("HalfCheetah-v5")
    qvel[:3] = 8, 7, -6
    pictures["leap"] = silhouettes("HalfCheetah-v5", thrown("HalfCheetah-v5", qpos, qvel, 1.4).episode(0))

    ep = flailing("HalfCheetah-v5").episode(0)
    asked = Conditions(commands={"lift": (0, 1)}).applied_to(ep.robot)
    ep = Episode(asked, ep.arrays | {"commands": np.ones((len(ep), 1))})
    shots = {camera: {"camera": camera} for camera in get_args(Camera)}
    shots |= {overlay: {"overlays": (overlay,)} for overlay in get_args(Overlay)}
    shots |= {"focus": {"focus": "ffoot"}, "zoom": {"zoom": 2}}
    shots |= {"policy": {"for_policy": True}, "policy_start": {"for_policy": True, "overlays": ("start",)}}
    for name, options in shots.items():
        shot = Shot(size=SIZE, **{"overlays": ()} | options)
        with closing(MujocoRenderer(loaded("HalfCheetah-v5"), ep, shot)) as renderer:
            pictures[f"shot_{name}"] = np.array(
                Film(renderer, ep, shot).picture(ep.time[ep.touching("feet")][-1])
            )
    np.savez(folder / "pictures.npz", **pictures)

    shot = Shot(size=(161, 121))
    with closing(MujocoRenderer(loaded("HalfCheetah-v5"), ep, shot)) as renderer:
        fps = frame_rate(ep.dt)
        write_video(
            folder / "video.mp4", play([Film(renderer, ep, shot)], 0, ep.seconds, 1 / float(fps)), fps
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
