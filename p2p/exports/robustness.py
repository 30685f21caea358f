"""How far each parameter of the robot and its world can move before the policy fails its criteria."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from p2p.envs.conditions import Randomisation
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.exports.policy import BestPolicy
from p2p.judges.code_judge import CodeReport
from p2p.reward_templates.body import Body
from p2p.scheduler.job import Scheduler
from p2p.training.results import TRAJECTORY
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

EPISODES, ENOUGH = 10, 8


@dataclass(frozen=True)
class Sweep:
    title: str
    field: str
    """Of `Randomisation`."""
    values: tuple[float, ...]
    """From near the model's own value outward."""
    unit: str = ""
    """Without one, the values are factors."""

    def text(self, value: float) -> str:
        return f"{value:g} {self.unit}" if self.unit else f"{value:g} times"


def sweeps(robot: Robot) -> Iterator[Sweep]:
    def scaled(size: float, *shares: float) -> tuple[float, ...]:
        return tuple(float(f"{share * size:.2g}") for share in shares)

    yield Sweep("Less mass", "mass", (0.8, 0.6, 0.4))
    yield Sweep("More mass", "mass", (1.15, 1.3, 1.5, 2, 3))
    yield Sweep("Weaker gains", "gains", (0.85, 0.7, 0.55, 0.4, 0.25))
    yield Sweep("Stronger gains", "gains", (1.15, 1.5, 2, 3))
    yield Sweep("Less friction", "friction", (0.7, 0.5, 0.35, 0.2, 0.1))
    yield Sweep("More friction", "friction", (1.25, 2, 3))
    yield Sweep("Action delay", "delay", (0.01, 0.02, 0.03, 0.04, 0.06, 0.1), "s")
    if robot.deployable:
        yield Sweep("Sensor noise", "noise", (1, 2, 3, 5, 8))
    if robot.feet:
        yield Sweep("Centre of mass moved", "com", scaled(robot.size, 0.02, 0.05, 0.1, 0.15, 0.25), "m")
        yield Sweep("Pushes", "push", scaled(Body(robot).speed, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5), "m/s")


def write_robustness(best: BestPolicy, out: Path) -> None:
    if best.criteria is None:
        raise InputError("A session of `p2p train` has no criteria, so nothing says when its policy fails.")
    if best.env.backend.external:
        raise InputError(f"{best.env.id} runs in {best.env.backend.title}. The report needs a MuJoCo robot.")
    robot = best.env.describe()
    try:
        with best.scheduler() as local, ThreadPoolExecutor(local.cores) as pool:
            nominal = _judged(best, local, {})
            holds = sum(nominal.passes) >= ENOUGH
            rows = list(pool.map(partial(_row, best, local), sweeps(robot))) if holds else []
    except JobFailed as error:
        raise InputError(f"The report cannot be made. {error}") from error
    lines = [
        f"# Robustness on {robot.id}",
        "",
        f"One parameter moves at a time, and the rest are as in the model. The policy holds where "
        f"{ENOUGH} of {EPISODES} episodes meet every measured criterion. No hardware was run.",
        "",
        f"With nothing moved, {sum(nominal.passes)} of {EPISODES} pass"
        + f": {_missed(nominal)}" * (not holds)
        + ".",
    ]
    header = ["", "| Parameter | Holds to | Fails at | What fails |", "|---|---|---|---|"]
    out.write_text("\n".join([*lines, *header * holds, *rows, ""]), "utf-8")


def _row(best: BestPolicy, local: Scheduler, sweep: Sweep) -> str:
    held, is_range = "the model's own", isinstance(getattr(Randomisation, sweep.field), tuple)
    for value in sweep.values:
        report = _judged(best, local, {sweep.field: (value, value) if is_range else value})
        if sum(report.passes) < ENOUGH:
            failed = f"{sweep.text(value)}: {sum(report.passes)} of {EPISODES} pass"
            return f"| {sweep.title} | {held} | {failed} | {_missed(report)} |"
        held = sweep.text(value)
    return f"| {sweep.title} | {held} | not found | |"


def _judged(best: BestPolicy, local: Scheduler, moved: dict[str, object]) -> CodeReport:
    assert best.criteria
    fixed = asdict(Randomisation(worst=True)) | moved
    jobs = JobClient(local, replace(best.env, conditions=replace(best.env.conditions, randomise=fixed)))
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        jobs.evaluate(Path(folder), best.file, list(range(EPISODES)), best.criteria.seconds, best.reward)
        return jobs.judge(best.criteria, Path(folder, TRAJECTORY))


def _missed(report: CodeReport) -> str:
    return ", ".join(m.name for m in sorted(report.measured, key=lambda m: m.met) if m.met < EPISODES)
