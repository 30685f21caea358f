"""Runs the judge benchmark. Each case is kept as a session, so a second run pays for no model call again."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from p2p.benchmarks.judging.cases import SCENES, Scene
from p2p.envs.catalog import Env
from p2p.judges.code_judge import CodeJudge
from p2p.judges.criteria import Criteria
from p2p.judges.video_judge import VideoReport
from p2p.llm.agents.video_judge import VideoJudgeRunner
from p2p.llm.client import ModelClient
from p2p.reward_templates.reader import read
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store.database import Store
from p2p.store.events import CriteriaFrozen, Evaluated, Scored, Started
from p2p.store.request import Request
from p2p.store.session import Session
from p2p.workers.client import JobClient
from p2p.workers.render_client import RenderClient

EPISODE = "case"


@dataclass(frozen=True)
class JudgeCase:
    scene: Scene
    number: int
    session: Session

    @property
    def code_passes(self) -> bool:
        return self.session.history.evaluations[EPISODE].report.passed

    def __str__(self) -> str:
        scene = self.scene
        return f'{scene.kind}: {scene.policy or "nothing"} as "{scene.intent}" ({self.session.id})'


def make_cases(store: Store) -> Iterator[JudgeCase]:
    for scene in SCENES:
        criteria = Criteria(**read(scene.intent, Env(scene.env).describe()).composition.criteria())
        for number, trajectory in enumerate(scene.record(criteria.seconds)):
            digest = hashlib.sha256(criteria.model_dump_json().encode() + trajectory.arrays["qpos"].tobytes())
            session = Session(store, digest.hexdigest()[:8])
            if not session.history.version:
                session.evaluation_folder(EPISODE).mkdir(parents=True, exist_ok=True)
                trajectory.save(session.trajectory(EPISODE))
                session.emit(
                    Started(request=Request(kind="run", env=scene.env, intent=scene.intent), versions={})
                )
                session.emit(Evaluated(id=EPISODE, trial=None, seeds=trajectory.seeds.tolist()))
                session.emit(CriteriaFrozen(version=1, criteria=criteria))
            session.emit(Scored(evaluation=EPISODE, version=1, report=CodeJudge(criteria).judge(trajectory)))
            yield JudgeCase(scene, number, session)


def accepts(report: VideoReport) -> bool:
    """Stricter than the rubric, under which a rating of a measured criterion cannot block a pass."""
    return not report.veto and all(sighting.rating in ("met", "cannot_tell") for sighting in report.sightings)


def score_video_judge(cases: list[JudgeCase], model: str) -> None:
    agreed = vetoed = 0
    with LocalScheduler() as scheduler:
        # Sorted by digest, so that the order gives away nothing about the truth.
        for case in sorted(cases, key=lambda case: case.session.id):
            renders = RenderClient(JobClient(scheduler, Env(case.scene.env)))
            video_judge = VideoJudgeRunner(ModelClient(model, case.session), case.session, renders)
            report = video_judge.watch(case.session.history.evaluations[EPISODE]).report
            right = report is not None and accepts(report) == case.scene.positive
            agreed += right
            vetoed += report is not None and bool(report.veto) != case.scene.positive
            word = "not run" if report is None else "accepts" if accepts(report) else "rejects"
            print(
                f"{'right' if right else 'WRONG'}  {word}{', veto' * bool(report and report.veto)}  {case}",
                flush=True,
            )
    print(f"Video judge: agrees on {agreed} of {len(cases)}. Its veto alone is right on {vetoed}.")


def main(
    out: Annotated[Path, typer.Option(help="A folder for the cases, which can serve as a P2P_HOME.")],
    vision_model: Annotated[str | None, typer.Option(help="Also try the video judge.")] = None,
    every_case: Annotated[bool, typer.Option(help="Show it every case, not the subset.")] = False,
) -> None:
    with Store(out.resolve()) as store:
        cases = list(make_cases(store))
        for kind in dict.fromkeys(case.scene.kind for case in cases):
            passes = [case.code_passes for case in cases if case.scene.kind == kind]
            print(f"{kind}: the code judge passes {sum(passes)} of {len(passes)}")
        for case in cases:
            if case.code_passes != case.scene.positive:
                print(f"WRONG  {case}")
        if vision_model:
            score_video_judge(
                [c for c in cases if every_case or (c.scene.on_video and c.number == 0)], vision_model
            )


if __name__ == "__main__":
    typer.run(main)
