"""The clip that a person gives with --motion."""

import math
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from p2p.clips.recording import MAX_CLIP_BYTES, Window
from p2p.envs.catalog import Env
from p2p.envs.clip import CLIP
from p2p.envs.robot import ClipInfo
from p2p.errors import InputError
from p2p.inputs.files import existing
from p2p.scheduler.job import Scheduler
from p2p.training.results import JobResult
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

DEFAULT_INTENT = "imitate the clip"


class Prepared(JobResult):
    info: ClipInfo | None = None
    problem: str = ""


@dataclass(frozen=True)
class MotionFile:
    path: Path
    fps: float | None
    window: Window | None

    @classmethod
    def of(cls, path: str | Path | None, fps: float | None, window: str | None) -> "MotionFile | None":
        if not path:
            if fps is not None or window:
                raise InputError("--motion-fps and --motion-window describe a clip. Give one with --motion.")
            return None
        if fps is not None and not 0 < fps < math.inf:
            raise InputError(f"--motion-fps is {fps:g}. Give the clip's frames a second, such as 60.")
        return cls(existing(path, "clip", MAX_CLIP_BYTES).resolve(), fps, _window(window) if window else None)

    def put_on(self, env: Env, scheduler: Scheduler, folder: Path) -> ClipInfo:
        """Leaves it in `folder`, as a motion of that robot."""
        if env.backend.external or env.conditions.deployable or env.describe().on_terrain:
            raise InputError(
                "--motion needs a MuJoCo robot on level ground, and cannot go with --deployable: such a "
                "policy does not sense how far it is from a clip."
            )
        spec = {"file": self.path, "name": self.path.name[:80], "fps": self.fps, "window": self.window}
        with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
            try:
                jobs = JobClient(scheduler, env)
                made = jobs.run(Prepared, "p2p.clips.job:main", spec, Path(scratch), [self.path], cores=0)
            except JobFailed as error:
                raise InputError(
                    f"The clip {self.path.name} could not be put on the robot. {error}"
                ) from error
            if not made.info:
                raise InputError(f"The clip {self.path.name} {made.problem}")
            shutil.copyfile(Path(scratch, CLIP), folder / CLIP)
        return made.info


def _window(text: str) -> Window:
    try:
        start, end = (part.strip() for part in text.split(":"))
        return float(start or 0), min(float(end or "inf"), 1e9)
    except ValueError:
        raise InputError(
            f"--motion-window is {text!r}. Give its start and end in seconds, as 10:20."
        ) from None
