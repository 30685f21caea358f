"""Fills a store with made-up sessions, whose logs are as long and as heavy as those of real ones."""

import json
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from random import Random

from PIL import Image

from p2p.envs.video import write_video
from p2p.judges.code_judge import CodeReport, Measured
from p2p.judges.criteria import Criteria, Criterion
from p2p.judges.verdict import decide_verdict
from p2p.scheduler.files import METRICS
from p2p.store import events as ev
from p2p.store.calls import ModelCall
from p2p.store.database import Store
from p2p.store.history import History, evaluation_id
from p2p.store.request import Request
from p2p.store.summary import summarise
from p2p.training.presets import PRESETS
from p2p.training.results import TERMS, VIDEO, Reached, TermStats, Update

FPS, RUNG_STEPS = 25, 240_000
# How many of four trials train in each round.
SURVIVORS = (4, 2, 2, 2)
NAMES = ("speed", "height", "upright", "steps", "landing", "effort", "stillness")
PPO = ("approx_kl", "clip_fraction", "value_loss", "entropy_loss", "explained_variance", "std")
SECONDS, DT = 4.0, 0.05
CRITERIA = Criteria(
    reading="Run forward, upright and without stalling.",
    seconds=SECONDS,
    criteria=[
        Criterion(name=name, sentence=f"Its {name} stays as it was asked to.", measure="speed", at_least=1.0)
        for name in NAMES
    ],
)


class Filler:
    def __init__(self, store: Store) -> None:
        self._store, self._random = store, Random(0)
        self._video = store.home / VIDEO
        shades = range(round(SECONDS * FPS))
        write_video(
            self._video, (Image.new("RGB", (480, 360), (90 + n, 120, 160)) for n in shades), Fraction(FPS)
        )

    def session(self, request: Request, skills: list[float], reports_per_round: int = 20) -> str:
        """One iteration for each of `skills`. Returns its id."""
        session_id, history = self._store.new_id(), History()
        folder = self._store.folder(session_id)
        with self._store.writing():
            for event in self._events(request, skills, reports_per_round, history, folder):
                history.apply(event, now := time.time())
                last = isinstance(event, ev.Stopped)
                self._store.append(
                    session_id, event, now, summarise(session_id, history, folder) if last else None
                )
        return session_id

    def _events(
        self, request: Request, skills: list[float], reports: int, history: History, folder: Path
    ) -> Iterator[ev.Event]:
        yield ev.Started(request=request, versions={})
        yield ev.CriteriaFrozen(version=1, criteria=CRITERIA)
        for number, skill in enumerate(skills, 1):
            for index, purpose in enumerate(("reward", "video_judge", "video_judge") * request.uses_models):
                yield ev.ModelCalled(call=_made_up_call(self._random, f"{purpose}/{number}/{index}", purpose))
            yield (proposed := self._proposal(number, request.env, history.best))
            for rung, survivors in enumerate(SURVIVORS, 1):
                for plan in proposed.trials[:survivors]:
                    yield from self._round(plan.id, rung, reports, folder)
                    yield from self._judged(evaluation_id(plan.id, rung), plan.id, rung, skill * rung / 4, 8)
            yield from self._finale(number, proposed.trials[0].id, skill, history, folder)
        yield ev.Stopped(status="passed" if history.passed else "not_passed")

    def _proposal(self, number: int, env: str, best: ev.Decided | None) -> ev.Proposed:
        candidates = [
            ev.Candidate(
                source=_made_up_reward(self._random), edit="term" if best else "initial", rationale=why
            )
            for why in ("Pay more for speed.", "Pay less for effort.")
        ]
        plans = [
            ev.TrialPlan(id=f"{number}.{n + 1}", candidate=n // 2, seed=n, ppo=PRESETS[env].ppo)
            for n in range(4)
        ]
        parent = best.iteration if best else None
        return ev.Proposed(iteration=number, parent=parent, candidates=candidates, trials=plans)

    def _round(self, trial: str, rung: int, reports: int, folder: Path) -> Iterator[ev.Event]:
        (folder / "trials" / trial).mkdir(parents=True, exist_ok=True)
        with (folder / "trials" / trial / METRICS).open("a") as metrics:
            for count in range(1, reports + 1):
                update = _made_up_update(self._random, round((rung - 1 + count / reports) * RUNG_STEPS))
                metrics.write(update.model_dump_json() + "\n")
                yield ev.Progressed(trial=trial, goal_steps=rung * RUNG_STEPS, update=update)
        yield ev.Trained(trial=trial, rung=rung, reached=Reached(steps=rung * RUNG_STEPS, seconds=20 * rung))

    def _judged(self, id: str, trial: str, rung: int, skill: float, episodes: int) -> Iterator[ev.Event]:
        yield ev.Evaluated(id=id, trial=trial, rung=rung, seeds=list(range(episodes)))
        yield ev.Scored(evaluation=id, version=1, report=_made_up_report(self._random, skill, episodes))

    def _finale(
        self, number: int, trial: str, skill: float, history: History, folder: Path
    ) -> Iterator[ev.Event]:
        id = f"{evaluation_id(trial, len(SURVIVORS))}-confirm"
        yield from self._judged(id, trial, len(SURVIVORS), skill, 32)
        yield ev.Raced(iteration=number, finalist=id)
        (video := folder / "evaluations" / id / "episode-0" / VIDEO).parent.mkdir(parents=True)
        video.hardlink_to(self._video)
        terms = {"episode": 0, "dt": DT, "terms": _made_up_terms(self._random)}
        (folder / "evaluations" / id / TERMS).write_text(json.dumps(terms))
        yield ev.Rendered(evaluation=id, episode=0, file=video.relative_to(folder).as_posix())
        verdict = decide_verdict(CRITERIA, [history.evaluations[id].report], attempt=1)
        yield ev.Decided(iteration=number, version=1, evaluation=id, verdict=verdict)


def _made_up_reward(random: Random) -> str:
    lines = [f'        "{name}_{n}": {n} * s.root_lin_vel[:, 0],' for name in NAMES for n in range(8)]
    head = [f'PARAMS = {{"speed": {random.random():.3f}}}', "", "def reward(s, p, mem):", "    return {"]
    return "\n".join([*head, *lines, "    }", ""])


def _made_up_update(random: Random, steps: int) -> Update:
    terms = {name: TermStats(mean=random.random(), std=random.random(), min=-1, max=1) for name in NAMES}
    ppo = {name: random.random() for name in PPO}
    return Update(
        steps=steps, seconds=steps / 1e4, ppo=ppo, terms=terms, diverged=0, episode_return=steps / 1e3
    )


def _made_up_report(random: Random, skill: float, episodes: int) -> CodeReport:
    """With a `skill` above about 1.1, every episode passes."""
    measured = []
    for criterion in CRITERIA.criteria:
        values = [skill + random.uniform(-0.1, 0.1) for _ in range(episodes)]
        scores = [criterion.grade(value) for value in values]
        measured.append(Measured(name=criterion.name, unit="m/s", values=list(values), scores=scores))
    rows = list(zip(*(result.scores for result in measured), strict=True))
    return CodeReport(
        measured=measured,
        scores=[sum(row) / len(row) for row in rows],
        passes=[min(row) == 1 for row in rows],
    )


def _made_up_call(random: Random, key: str, purpose: str) -> ModelCall:
    return ModelCall(
        key=key,
        index=0,
        purpose=purpose,
        model="openai:made-up",
        prompt="A line of the prompt.\n" * 450,
        reply="A line of the reply.\n" * 120,
        response="-" * 2500,
        input_tokens=random.randrange(2000, 9000),
        output_tokens=random.randrange(300, 2000),
        cost_usd=random.uniform(0.005, 0.05),
        seconds=random.uniform(3, 40),
    )


def _made_up_terms(random: Random) -> dict[str, list[float]]:
    return {name: [random.random() for _ in range(round(SECONDS / DT))] for name in NAMES}
