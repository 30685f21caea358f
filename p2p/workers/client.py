"""The controller's way to everything that must run confined. Each call blocks, and is thread-safe."""

import math
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from p2p.envs.catalog import Env
from p2p.envs.gym.code import Manifest
from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.scheduler.files import sync_results
from p2p.scheduler.job import Job, OnMetric, Pending, Profile, Scheduler
from p2p.settings import Settings
from p2p.training.presets import PPOSettings, Sim
from p2p.training.results import CHECKPOINT, DryRun, PlanResult, Reached, Rollout, Update
from p2p.workers.errors import JobCancelled, JobFailed, WorkerLost, explain, require_intact
from p2p.workers.isaac import in_isaac_lab

# Workers are forked from a process that has imported these.
WITHOUT_TORCH = (
    "p2p.workers.evaluate",
    "p2p.workers.judge",
    "p2p.envs.mujoco.simulator",
    "gymnasium.envs.mujoco",
    "p2p.workers.render",
    "p2p.envs.mujoco.render",
)
WITH_TORCH = (
    *WITHOUT_TORCH,
    "p2p.workers.train",
    "p2p.workers.reward",
    "p2p.workers.chain",
)
TRAINING_GPU_MB = 2048
MOST_JUDGED_ENVS, BUILD_SLACK = 64, 5
PREPARE_WARP = "p2p.workers.gpu:prepare"
PLAN, TRAIN = "p2p.workers.plan:main", "p2p.workers.train:main"

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class StageTraining:
    """One stage's part in a rung of a chained trial."""

    index: int
    before: list[int]
    """Every stage's steps at the start of the rung."""
    shares: list[float]
    """Every stage's weight in the rung's steps."""
    entries: list[tuple[int, int]]
    """The episodes and frames at which it begins in `Training.judged`."""

    def goal(self, steps: int, per_update: int) -> int:
        """Its own steps when the trial has `steps`. Updates are whole, and each stage gets at least one."""
        spare = max(math.ceil((steps - sum(self.before)) / per_update) - len(self.shares), 0)
        start, end = (round(spare * sum(self.shares[: self.index + i]) / sum(self.shares)) for i in (0, 1))
        return self.before[self.index] + (1 + end - start) * per_update


@dataclass(frozen=True)
class Training:
    """A trial's job. It ends at `steps` or `seconds` in all, counted from the trial's start."""

    reward: str | None
    """Source text, or None for the stock reward."""
    ppo: PPOSettings
    seed: int
    steps: int | None = None
    seconds: float | None = None
    parent: Path | None = None
    """A checkpoint whose actor it starts from."""
    threads: int = 1
    plugins: bool = True
    """Whether those of P2P_WORKER_PLUGINS act on it."""
    starts: Path | None = None
    """A file of `Starts`. A share of its episodes go on from them."""
    guide: Path | None = None
    """A file of a `Guide`, which it is trained to follow."""
    starts_along: bool = True
    failures: Path | None = None
    """A file of `Starts` from just before its judged episodes failed."""
    stage: StageTraining | None = None
    """It trains that stage's network alone."""
    judged: Path | None = None
    """The trajectory of the trial's latest judged episodes."""
    sim: Sim = "mujoco"
    fixed: Sequence[str] = ()
    """The settings that the person or the reward chose. A GPU may have others in place of the rest."""
    rung_from: int | None = None
    """If it is a rung of a race, the steps before it. On a GPU it trains for longer than `steps`."""

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.parent, self.starts, self.guide, self.failures, self.judged) if path]

    def spec(self) -> dict[str, Any]:
        return vars(self) | {"ppo": self.ppo.model_dump(), "stage": self.stage and asdict(self.stage)}


class JobClient:
    def __init__(self, scheduler: Scheduler, env: Env) -> None:
        self.scheduler, self.env, self._settings = scheduler, env, Settings()
        self._training: set[Pending] = set()
        self._planning: set[Pending] = set()
        self._lock, self._closed = threading.Lock(), False
        if not env.backend.external:
            scheduler.warm(WITH_TORCH)

    def dry_run(self, reward: str) -> DryRun:
        return self.run(DryRun, "p2p.workers.reward:dry_run", {"reward": reward}, cores=0)

    def train(self, folder: Path, training: Training, on_update: Callable[[Update], None] | None) -> Reached:
        """Without `on_update` it runs on this machine, and `stop_training` does not stop it."""
        spec, files, cores = training.spec(), training.files, training.threads
        return self.run(Reached, TRAIN, spec, folder, files, cores, on_update, learns=True)

    def plan(
        self, folder: Path, reward: str, seed: int, search: bool, threads: int = 1, rough: bool = False
    ) -> PlanResult:
        """Without `search`, it only poses the sketch. A `rough` plan takes seconds, and guides nothing."""
        spec = {"reward": reward, "seed": seed, "search": search, "threads": threads, "rough": rough}
        return self.run(PlanResult, PLAN, spec, folder, cores=threads if search else 0, portable=search)

    def evaluate(
        self,
        folder: Path,
        policy: Path | str,
        seeds: Sequence[int],
        seconds: float,
        reward: str | None = None,
        stock: bool = False,
        threads: int = 1,
        quick: bool = False,
    ) -> Rollout:
        """`policy` is a checkpoint, an npz with an `action` array, "do-nothing" or "random".

        Of `reward`, only `observe` is used. `quick` runs a checkpoint on training's cheaper physics.
        """
        spec = {"policy": policy, "seeds": seeds, "seconds": seconds, "reward": reward, "stock": stock}
        read = [policy] if isinstance(policy, Path) else []
        spec |= {"threads": threads, "quick": quick}
        return self.run(Rollout, "p2p.workers.evaluate:main", spec, folder, read, threads)

    def judge(self, criteria: Criteria, trajectory: Path) -> CodeReport:
        spec = {"criteria": criteria.model_dump(), "trajectory": trajectory}
        return self.run(CodeReport, "p2p.workers.judge:main", spec, read=[trajectory], cores=0)

    def stop_training(self) -> None:
        """Running trials save a checkpoint and return. Waiting ones are cancelled."""
        with self._lock:
            for handle in self._training:
                handle.stop()

    def stop_planning(self) -> None:
        """Half a plan is of no use, so `plan` raises `JobCancelled`."""
        with self._lock:
            for handle in self._planning:
                handle.cancel()

    def abandon(self) -> None:
        """Kill every job, and start no more."""
        with self._lock:
            self._closed = True
        self.scheduler.cancel_all()

    def submit(
        self, job: Job, on_update: Callable[[Update], None] | None = None, on_metric: OnMetric | None = None
    ) -> Pending:
        if self.env.backend.external:
            job = in_isaac_lab(job, self.env)
        with self._lock:
            if self._closed:
                raise JobCancelled
            relay: OnMetric | None = (lambda metric: on_update(Update(**metric))) if on_update else on_metric
            handle = self.scheduler.submit(job, relay)
            if on_update:
                self._training = {other for other in self._training if not other.done()} | {handle}
            if job.entry == PLAN:
                self._planning = {other for other in self._planning if not other.done()} | {handle}
        return handle

    def complete(
        self,
        job: Job,
        on_update: Callable[[Update], None] | None = None,
        on_metric: OnMetric | None = None,
        sources: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """The job's result. A worker that is killed from outside gets one more try, from any checkpoint.

        `sources` holds the text of its generated files, by name.
        """
        outcome = self.submit(job, on_update, on_metric).result()
        if outcome.result is None and isinstance(explain(outcome, sources or {}), WorkerLost):
            outcome = self.submit(job, on_update, on_metric).result()
        if outcome.result is not None:
            return outcome.result
        if outcome.status == "error":
            for path in job.profile.read:
                require_intact(Path(path))
        raise explain(outcome, sources or {})

    def run(
        self,
        result: type[Model],
        entry: str,
        spec: dict[str, Any],
        folder: Path | None = None,
        read: Sequence[Path] = (),
        cores: int = 1,
        on_update: Callable[[Update], None] | None = None,
        learns: bool = False,
        portable: bool = False,
    ) -> Model:
        """Without a folder, the job gets a scratch one. A job that `learns` builds a `Trainer`."""
        learns = learns or on_update is not None
        sources = {
            "reward.py": spec.get("reward") or "",
            "judge.py": spec.get("criteria", {}).get("code", ""),
        }
        stall = self._settings.stall_seconds * (6 if learns else 1)  # a large PPO update does not beat
        if self.env.code:  # nor does building a person's environments, one by one
            count = max(spec.get("ppo", {}).get("n_envs", 0), MOST_JUDGED_ENVS)
            stall += BUILD_SLACK * count * Manifest.of(self.env.code).build_seconds
        plugins = self._settings.worker_plugins
        variables = {"P2P_WORKER_PLUGINS": plugins} if learns and plugins else {}
        memory = self._settings.job_memory_mb
        clip = [self.env.clip_file] if self.env.clip_file else []
        profile = Profile((*read, *self.env.files, *clip), memory, stall_seconds=stall, env=variables)
        preload = WITH_TORCH if learns or spec.get("reward") is not None else WITHOUT_TORCH
        with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
            spec = spec | {"env": asdict(self.env)}
            travels = not self.env.is_module  # a node may lack the packages that its code imports
            if entry == TRAIN and self.env.is_module:
                spec["sim"] = "mujoco"
            job = Job(folder or Path(scratch), entry, spec, profile, cores, preload, portable and travels)
            if entry == TRAIN and spec["sim"] != "mujoco":
                job = replace(job, prepare=PREPARE_WARP)
            if on_update:  # only training is worth a GPU
                profile = replace(profile, gpu_mb=TRAINING_GPU_MB)
                job = replace(job, profile=profile, portable=travels, checkpoints=(CHECKPOINT,))
            try:
                reported = result.model_validate(self.complete(job, on_update, sources=sources))
            except ValidationError as error:
                raise JobFailed("code", f"The job reported figures that make no sense: {error}") from error
        if folder:  # before the log says that its files exist
            sync_results(folder)
        return reported
