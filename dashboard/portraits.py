"""Pictures of robots. `MUJOCO_GL=egl python -m p2p.dashboard.portraits` draws the picker's."""

import tempfile
import threading
from contextlib import closing
from pathlib import Path

from PIL import Image

from p2p.api.controller import local_scheduler
from p2p.dashboard.urls import PORTRAITS
from p2p.envs.catalog import ENV_IDS, Env
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.shot import Shot
from p2p.errors import InputError
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import NoRenderer, RenderClient
from p2p.workers.sketch_client import draw_robot

SIZE = (360, 270)
SETTLING_SECONDS = 0.3
OVERSAMPLING = 3  # the renderer does not smooth edges
_DRAWING = threading.Lock()  # a form asks again at each change, and must not crowd out training


def labelled_jpeg(kept: Env) -> bytes:
    """Drawn in confined jobs."""
    if kept.backend.external:
        raise InputError(f"{kept.id} runs in {kept.backend.title}. Draw it with `p2p envs ID --picture`.")
    with _DRAWING, tempfile.TemporaryDirectory(prefix="p2p-") as folder, local_scheduler() as scheduler:
        jobs = JobClient(scheduler, kept)
        try:
            return draw_robot(jobs, RenderClient(jobs), Path(folder)).read_bytes()
        except (JobFailed, NoRenderer) as error:
            raise InputError(f"The robot cannot be drawn. {error}") from error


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
