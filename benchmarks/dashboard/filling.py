"""Fills a store with made-up sessions, whose logs are as long and as heavy as those of real ones."""

import json
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from random import Random

from PIL import Image

from p2p.benchmarks.dashboard import records
from p2p.envs.video import write_video
from p2p.judges.synthesis import synthesise
from p2p.scheduler.files import METRICS
from p2p.store import events as ev
from p2p.store.database import Store
from p2p.store.history import History, evaluation_id
from p2p.store.request import Request
from p2p.store.summary import summarise
from p2p.training.files import TERMS, VIDEO
from p2p.training.presets import PRESETS
from p2p.training.results import Reached

FPS, RUNG_STEPS = 25, 240_000
# How many of four trials train in each round.
SURVIVORS = (4, 2, 2, 2)


class Filler:
    def __init__(self, store: Store) -> None:
        self._store, self._random = store, Random(0)
        self._video = store.home / VIDEO
        shades = range(round(records.SECONDS * FPS))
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
        yield ev.CriteriaFrozen(version=1, criteria=records.CRITERIA)
        for number, skill in enumerate(skills, 1):
            for index, purpose in enumerate(("reward", "video_judge", "video_judge") * request.uses_models):
                yield ev.ModelCalled(call=records.call(self._random, f"{purpose}/{number}/{index}", purpose))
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
                source=records.reward(self._random), edit="term" if best else "initial", rationale=why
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
                update = records.update(self._random, round((rung - 1 + count / reports) * RUNG_STEPS))
                metrics.write(update.model_dump_json() + "\n")
                yield ev.Progressed(trial=trial, goal_steps=rung * RUNG_STEPS, update=update)
        yield ev.Trained(trial=trial, rung=rung, reached=Reached(steps=rung * RUNG_STEPS, seconds=20 * rung))

    def _judged(self, id: str, trial: str, rung: int, skill: float, episodes: int) -> Iterator[ev.Event]:
        yield ev.Evaluated(id=id, trial=trial, rung=rung, seeds=list(range(episodes)))
        yield ev.Scored(evaluation=id, version=1, report=records.report(self._random, skill, episodes))

    def _finale(
        self, number: int, trial: str, skill: float, history: History, folder: Path
    ) -> Iterator[ev.Event]:
        id = f"{evaluation_id(trial, len(SURVIVORS))}-confirm"
        yield from self._judged(id, trial, len(SURVIVORS), skill, 32)
        yield ev.Raced(iteration=number, finalist=id)
        (video := folder / "evaluations" / id / "episode-0" / VIDEO).parent.mkdir(parents=True)
        video.hardlink_to(self._video)
        terms = {"episode": 0, "dt": records.DT, "terms": records.term_series(self._random)}
        (folder / "evaluations" / id / TERMS).write_text(json.dumps(terms))
        yield ev.Rendered(evaluation=id, episode=0, file=video.relative_to(folder).as_posix())
        verdict = synthesise(records.CRITERIA, [history.evaluations[id].report], attempt=1)
        yield ev.Decided(iteration=number, version=1, evaluation=id, verdict=verdict)
