"""Draws the robot picker's pictures: `MUJOCO_GL=egl python -m p2p.dashboard.portraits`."""

from contextlib import closing

from PIL import Image

from p2p.dashboard.urls import PORTRAITS
from p2p.envs.catalog import ENV_IDS, Env
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.shot import Shot

SIZE = (360, 270)
SETTLING_SECONDS = 0.3
OVERSAMPLING = 3  # the renderer does not smooth edges


def portrait(env: Env) -> Image.Image:
    simulator = env.open(1)
    robot = simulator.robot
    ep = roll_out(simulator, do_nothing(robot), [0], SETTLING_SECONDS).episode(0)
    shot = Shot(
        overlays=(),
        camera="angled" if robot.freedoms else "default",
        zoom=1.1 if robot.freedoms else 0.8,
        size=(SIZE[0] * OVERSAMPLING, SIZE[1] * OVERSAMPLING),
    )
    with closing(env.renderer(ep, shot)) as renderer:
        return Image.fromarray(renderer.draw(len(ep) - 1)).resize(SIZE, Image.Resampling.LANCZOS)


if __name__ == "__main__":
    for env_id in ENV_IDS:
        portrait(Env(env_id)).save(PORTRAITS / f"{env_id}.webp", quality=82)
