"""The policy as one graph that needs nothing of p2p, alone or in a folder that plays it."""

import shutil
import tempfile
from pathlib import Path

from p2p.envs.catalog import PACKED
from p2p.errors import InputError
from p2p.exports import CONFIG, POLICY
from p2p.exports.policy import BestPolicy
from p2p.training.results import JobResult
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

PLAY = "play.py"
FILES = (POLICY, CONFIG, PACKED, PLAY)
MOST_REPLAY_SECONDS = 20.0


class Traced(JobResult):
    problem: str = ""


def write_graph(best: BestPolicy, targets: dict[str, Path]) -> str:
    """Writes those of `FILES` to their targets, or else returns why the policy cannot stand alone."""
    if best.env.backend.external:
        return f"It runs in {best.env.backend.title}, and only a MuJoCo robot's readings can be traced."
    seconds = min(best.seconds or best.env.describe().episode_seconds, MOST_REPLAY_SECONDS)
    spec = {"policy": best.file, "reward": best.reward, "seconds": seconds}
    with tempfile.TemporaryDirectory(prefix="p2p-") as scratch, best.scheduler() as local:
        try:
            jobs = JobClient(local, best.env)
            problem = jobs.run(
                Traced, "p2p.exports.job:main", spec, Path(scratch), [best.file], cores=0
            ).problem
        except JobFailed as error:
            return str(error)
        for name, target in targets.items() if not problem else ():
            # The reward's code could have changed a file there, so the script comes from here.
            source = Path(__file__).with_name(PLAY) if name == PLAY else Path(scratch, name)
            if source.is_symlink() or not source.is_file():
                return f"Its job left no {name}."
            shutil.copyfile(source, target)
    return problem


def write_deploy(best: BestPolicy, out: Path) -> None:
    """`out` is the graph, and the other files go beside it."""
    if problem := write_graph(best, {name: out.with_name(name) for name in FILES}):
        raise InputError(f"This policy cannot be exported to deploy. {problem} --format onnx still works.")


def require_deploy_folder(folder: Path) -> None:
    """Only an earlier export's files may be replaced, since the person did not name them."""
    if folder.exists() and not folder.is_dir():
        raise InputError(
            f"{folder} is a file. A deploy export is a folder: give --out the path of a new one."
        )
    taken = [name for name in FILES if (folder / name).exists()]
    if taken and len(taken) < len(FILES):
        raise InputError(
            f"{folder} has a {taken[0]} that is not from an earlier export. Give --out a new folder."
        )
