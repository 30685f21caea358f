"""Chooses what to export, and writes it without harming a file that is already there."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from p2p.envs.trajectory import Trajectory
from p2p.errors import InputError, out_of_space
from p2p.exports import FORMATS, POLICY
from p2p.exports.deploy import require_deploy_folder, write_deploy, write_graph
from p2p.exports.policy import BestPolicy, OpenScheduler
from p2p.exports.robustness import write_robustness
from p2p.judges.criteria import Criteria
from p2p.scheduler.files import sync
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store.session import Session
from p2p.triage_agent.evidence import write_evidence
from p2p.workers.errors import require_intact


def _onnx(best: BestPolicy, out: Path) -> None:
    from p2p.exports.onnx_policy import write_onnx

    write_onnx(best, out)
    if best.needs_script:
        whole = out.with_name(f"{out.stem}_standalone.onnx")
        problem = write_graph(best, {POLICY: whole})
        best.write_companions(
            out, {"no_standalone_graph": problem} if problem else {"standalone_graph": whole.name}
        )


def _sb3(best: BestPolicy, out: Path) -> None:
    from p2p.exports.sb3_policy import write_sb3

    write_sb3(best, out)
    if best.needs_script:
        best.write_companions(out, {})


def _trajectory(best: BestPolicy, out: Path) -> None:
    """Row t holds a state and the action taken in it."""
    require_intact(best.trajectory)
    stored = Trajectory.load(best.trajectory)
    steps = int(stored.length.max())
    valid = (np.arange(steps) < stored.length[:, None])[..., None]
    qpos, qvel = (stored.arrays[name][:, :steps] * valid for name in ("qpos", "qvel"))
    action = stored.arrays["action"][:, 1 : steps + 1]
    with out.open("wb") as file:
        np.savez_compressed(
            file,
            qpos=qpos,
            qvel=qvel,
            action=action,
            length=stored.length,
            dt=stored.robot.dt,
            seed=stored.seeds,
        )


def _reward(best: BestPolicy, out: Path) -> None:
    if best.reward is None:
        raise InputError("This session trained on the stock reward, which has no file.")
    out.write_text(best.reward, "utf-8")


def _criteria(best: BestPolicy, out: Path) -> None:
    if best.criteria is None:
        raise InputError("A session of `p2p train` has no criteria.")
    _write_criteria(best.criteria, out)


def _write_criteria(criteria: Criteria, out: Path) -> None:
    out.write_text(criteria.model_dump_json(indent=2, exclude_defaults=True) + "\n", "utf-8")


EVIDENCE, LEROBOT = "evidence", "lerobot"
WRITERS: dict[str, Callable[[BestPolicy, Path], None]] = {
    "onnx": _onnx,
    "sb3": _sb3,
    "deploy": write_deploy,
    "robustness": write_robustness,
    "trajectory": _trajectory,
    "reward": _reward,
    "criteria": _criteria,
}


def export_session(
    session: Session,
    format: str,
    out: Path,
    episodes: str | None = None,
    scheduler: OpenScheduler = LocalScheduler,
    on_progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """`episodes` and `on_progress` are for a dataset, whose pictures take long to draw."""
    format = format.lower()
    try:
        if format == LEROBOT:
            from p2p.exports.lerobot.dataset import export_dataset

            return [export_dataset(session, out, episodes, scheduler, on_progress or (lambda *_: None))]
        if episodes is not None:
            raise InputError(f"--episodes is only for --format {LEROBOT}.")
        if format == "deploy":
            require_deploy_folder(out)
            return _export_files(session, format, out / POLICY, scheduler)
        return _export_files(session, format, out, scheduler)
    except InputError:
        raise
    except Exception as error:
        best = session.history.best
        if format == LEROBOT and episodes != "saved" and best and best.evaluation:
            require_intact(session.trajectory(best.evaluation))  # NumPy raises many things at a damaged one
        if not isinstance(error, OSError) or _reads(session, error, out):
            raise
        remedy = "Free some space, or give" if out_of_space(str(error)) else "Give"
        raise InputError(
            f"{out} cannot be written: {error.strerror or error}. {remedy} --out another path."
        ) from error


def _reads(session: Session, error: OSError, out: Path) -> bool:
    """Whether the error is about one of the session's files, and so no fault of `out`."""
    file = Path(str(error.filename))
    return file.is_relative_to(session.folder) and not out.absolute().is_relative_to(session.folder)


def _export_files(session: Session, format: str, out: Path, scheduler: OpenScheduler) -> list[Path]:
    if format == EVIDENCE:  # a session that failed has evidence too, though no policy
        write = partial(write_evidence, session)
    elif format == "criteria" and session.history.version:  # they are reviewed before any training
        write = partial(_write_criteria, session.history.criteria)
    elif format in WRITERS:
        write = partial(WRITERS[format], BestPolicy.of(session, scheduler))
    else:
        raise InputError(f"Unknown format {format!r}. Known: {', '.join(FORMATS)}")
    _require_replaceable(out)
    if out.is_symlink() and out.exists():
        out = out.resolve()
    if not out.parent.exists():
        out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".p2p-") as staging:
        write(Path(staging) / out.name)
        drafts = sorted(Path(staging).iterdir(), key=lambda file: (file.name != out.name, file.name))
        for draft in drafts:
            _require_replaceable(out.with_name(draft.name))
            sync(draft)
        return [draft.replace(out.with_name(draft.name)) for draft in drafts]


def _require_replaceable(file: Path) -> None:
    """A rename would go ahead over a device, a pipe or a read-only file."""
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give --out the path of the file to write.")
    if file.exists() and not file.is_file():
        raise InputError(f"{file} is not a regular file. Give --out the path of the file to write.")
    if file.exists() and not file.stat().st_mode & 0o222:
        raise InputError(f"{file} is read-only. Remove it, or give --out another path.")
