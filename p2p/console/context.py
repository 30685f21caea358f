"""What the console works with for one session: its robot, its policies and critics, and its workers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from p2p.console.clients import FrameRenderer, TaskJobs
from p2p.console.key_mapping import KeyMapping
from p2p.console.openpi import RemotePolicy, Server, checked_address
from p2p.console.policies import ActorCritic, OnWait, keep_waiting, load_policy
from p2p.envs.catalog import Env
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.store.history import History
from p2p.store.session import Session
from p2p.workers.client import JobClient
from p2p.workers.render_client import RenderClient

PolicySource = int | str
"""An iteration's number, or the address of an openpi server."""


def why_no_takeover(env: Env) -> str | None:
    """Why nobody can take over in this environment."""
    if not env.backend.external:
        return None
    return (
        f"{env.id} runs in {env.backend.title}. Taking over needs a MuJoCo robot, "
        "whose simulator it can step one action at a time and put back exactly."
    )


def policy_evaluations(history: History) -> dict[int, str]:
    """The evaluation that holds each iteration's policy, for those that have one."""
    chosen = {
        it.number: (it.decided and it.decided.evaluation) or (it.raced and it.raced.finalist)
        for it in history.iterations
    }
    return {number: evaluation for number, evaluation in chosen.items() if isinstance(evaluation, str)}


def default_iteration(history: History) -> int | None:
    """The iteration whose policy drives unless another is chosen."""
    return history.best.iteration if history.best else max(policy_evaluations(history), default=None)


def task_of(history: History) -> str:
    """What the robot is asked to do, in words."""
    if history.version and any(correction.standing for correction in history.corrections):
        return history.criteria.reading
    reading = history.criteria.reading if history.version else ""
    return history.request.intent or reading or history.title or history.request.env


@dataclass(frozen=True)
class ConsoleContext:
    """A session, with the clients of its workers."""

    session: Session
    jobs: JobClient
    renders: RenderClient
    on_wait: OnWait = keep_waiting

    @classmethod
    def of(cls, session: Session, jobs: JobClient) -> "ConsoleContext":
        return cls(session, jobs, RenderClient(jobs))

    def cancellable(self) -> tuple["ConsoleContext", Callable[[], None]]:
        """A copy for one task, and what makes that copy's jobs and waits raise `JobCancelled`."""
        jobs = TaskJobs(self.jobs.scheduler, self.jobs.env)
        return replace(self, jobs=jobs, on_wait=lambda server, seconds: jobs.require_wanted()), jobs.cancel

    @cached_property
    def robot(self) -> Robot:
        return self.jobs.env.describe()

    def evaluation_of(self, iteration: int) -> str:
        self.session.catch_up()
        if iteration not in (known := policy_evaluations(self.session.history)):
            have = f"These have one: {', '.join(map(str, known))}." if known else "None has one yet."
            raise InputError(f"Iteration {iteration} has no policy. {have}")
        return known[iteration]

    def reward_of(self, evaluation: str | None) -> str | None:
        """None for the stock reward."""
        return self.session.history.trial_of(evaluation).candidate.source if evaluation else None

    def follows_commands(self, evaluation: str | None) -> bool:
        dry_run = self.session.history.trial_of(evaluation).candidate.dry_run if evaluation else None
        return bool(dry_run and dry_run.follows_commands)

    def renderer(self) -> FrameRenderer:
        return FrameRenderer(self.jobs, self.renders)

    def trained_policy(self, evaluation: str) -> ActorCritic:
        return load_policy(self.jobs, self.robot, self.session.policy(evaluation), self.reward_of(evaluation))

    def actor_critic(
        self, source: PolicySource, renderer: FrameRenderer | None, mapping: str, acts: bool, values: bool
    ) -> ActorCritic:
        """A server is sent pictures if there is a `renderer`, and must return what is asked of it."""
        if isinstance(source, int):
            return self.trained_policy(self.evaluation_of(source))
        role, task = "policy" if acts else "critic", task_of(self.session.history)
        server = Server(checked_address(source, role), role)
        return RemotePolicy(server, self.robot, task, KeyMapping(mapping), renderer, values, self.on_wait)
