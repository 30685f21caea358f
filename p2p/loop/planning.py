"""Makes a reward's sketch physical before anything is trained, and measures and films that plan."""

from contextlib import suppress
from pathlib import Path

from p2p.envs.shot import Shot
from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.judges.verdict import NEAR_MISS
from p2p.llm.agents.author import digest_of
from p2p.runner.run import Run
from p2p.store.events import Planned
from p2p.store.history import History
from p2p.training.results import TRAJECTORY, DryRun
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import NoRenderer, Take

LEAST_WINDOW = 0.3
"""A criterion is measured on a plan that covers so many seconds of its window."""


def plan_for(run: Run, source: str, dry_run: DryRun) -> Planned | None:
    """None if the file asks for no guide. A plan that worked is kept for as long as its file is."""
    history, session = run.history, run.session
    # The planner needs two more copies of the simulator, and to repeat its steps exactly.
    search = dry_run.plans and history.request.search.planning and session.env.backend.exact
    if not (search or dry_run.sketched):
        return None
    if kept := _of_near_miss(history, dry_run):
        return kept
    number, digest = len(history.iterations) + 1, digest_of(source)
    for earlier in reversed(history.plans.values()):
        if earlier.digest == digest and (earlier.iteration == number or not earlier.failure):
            return _up_to_date(run, earlier)
    id = f"{number}-{sum(plan.iteration == number for plan in history.plans.values()) + 1}"
    folder = session.plan_folder(id)
    session.stage(f"Iteration {number}: {'planning' if search else 'posing the sketch'}")
    [seed] = run.seeds(f"plans/{id}", 1)
    made = run.jobs.plan(folder, source, seed, search, run.slots)
    report = _measured(run, id, made.seconds) if search and history.version else None
    imitates = bool(dry_run.sketched and run.robot.clip)
    video = _filmed(run, folder, "plan" if search else "clip" if imitates else "sketch")
    clip_video = video if imitates else None
    if search and imitates:
        run.jobs.plan(folder / "clip", source, seed, search=False)
        clip_video = _filmed(run, folder / "clip", "clip")
    planned = Planned(
        id=id,
        iteration=number,
        digest=digest,
        seed=seed,
        sketched=dry_run.sketched,
        searched=search,
        made=made,
        report=report,
        video=video,
        clip_video=clip_video,
    )
    session.emit(planned)
    return planned


def _filmed(run: Run, folder: Path, what: str) -> str | None:
    with suppress(NoRenderer, JobFailed):
        take = Take(folder / TRAJECTORY, 0, f"{what}, not a policy")
        return run.session.relative(run.renders.video(folder, [take], Shot()))
    return None


def _of_near_miss(history: History, dry_run: DryRun) -> Planned | None:
    """A policy that nearly passes has learned its plan's details, so new terms do not change that plan."""
    parent = history.parent
    if not (parent and parent.evaluation and parent.verdict) or history.new_criteria or history.stalled:
        return None
    trial = history.trial_of(parent.evaluation)
    same = trial.candidate.dry_run and trial.candidate.dry_run.motion == dry_run.motion
    if same and trial.plan.route == "plan" and parent.verdict.score >= NEAR_MISS:
        return history.plans[trial.candidate.plan or ""]
    return None


def _up_to_date(run: Run, planned: Planned) -> Planned:
    """Measured again, since a correction may have changed the criteria and left the file as it was."""
    if planned.searched and run.history.version > 1:
        report = _measured(run, planned.id, planned.made.seconds)
        if report != planned.report:
            run.session.emit(planned := planned.model_copy(update={"report": report}))
    return planned


def _measured(run: Run, id: str, seconds: float) -> CodeReport | None:
    """By the criteria that look at the time which it covers."""
    criteria = run.history.criteria
    seconds = min(seconds, criteria.seconds)
    covered = []
    for criterion in criteria.measured:
        start, end = criterion.window(criteria.seconds)
        if criterion.stage or start + LEAST_WINDOW <= seconds:
            window = {} if criterion.stage else {"start": start, "end": min(end, seconds)}
            covered.append(dict(criterion) | window)
    # A plan may be too short for the criteria's stages, or for their code.
    with suppress(ValueError, JobFailed):
        shortened = Criteria(**dict(criteria) | {"seconds": seconds, "criteria": covered})
        return run.jobs.judge(shortened, run.session.plan_folder(id) / TRAJECTORY)
    return None


def failure_text(planned: Planned) -> str:
    """For the author."""
    lines = [f"its plan fails. {planned.failure}", *planned.made.problems]
    if planned.report:
        missed = [m for m in planned.report.measured if not m.met]
        lines += [f"{m.name} is missed, at {m.values[0]:.3g}." for m in missed if m.values[0] is not None]
    return " ".join(lines)
