"""Makes a reward's sketch physical before anything is trained, and measures and films that plan."""

import hashlib
from contextlib import suppress

from p2p.envs.shot import Shot
from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.runner.run import Run
from p2p.store.events import Planned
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
    number, digest = len(history.iterations) + 1, hashlib.sha256(source.encode()).hexdigest()[:16]
    for earlier in reversed(history.plans.values()):
        if earlier.digest == digest and (earlier.iteration == number or not earlier.failure):
            return earlier
    id = f"{number}-{sum(plan.iteration == number for plan in history.plans.values()) + 1}"
    folder = session.plan_folder(id)
    session.stage(f"Iteration {number}: {'planning' if search else 'posing the sketch'}")
    [seed] = run.seeds(f"plans/{id}", 1)
    made = run.jobs.plan(folder, source, seed, search, run.slots)
    report = _measured(run, id, made.seconds) if search and history.version else None
    video = None
    with suppress(NoRenderer, JobFailed):
        take = Take(folder / TRAJECTORY, 0, "plan, not a policy" if search else "sketch, not a policy")
        video = session.relative(run.renders.video(folder, [take], Shot()))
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
    )
    session.emit(planned)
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
