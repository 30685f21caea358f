"""Runs `p2p.judges.video_judge` on a vision model: renders each view that it asks for, and stores them."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from p2p.envs.trajectory import Trajectory
from p2p.envs.video import seconds_of
from p2p.judges.video_judge import MOST_FPS, MOST_LOOKS, VideoJudge, VideoReport, ViewSpec
from p2p.llm.agents.prompts import ask, references
from p2p.llm.content import Content, Image, Video
from p2p.llm.errors import ModelError, Rejected
from p2p.store.events import Look, Watched
from p2p.store.history import Evaluation
from p2p.store.session import Session
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import NoRenderer, RenderClient, Take

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient


class ViewRenderer:
    """The `ViewSource` of one conversation. `looks` records what it rendered."""

    def __init__(
        self, session: Session, renders: RenderClient, take: Take, best: Take | None, takes_video: bool
    ) -> None:
        self._session, self._renders, self._take, self._best = session, renders, take, best
        self.takes_video, self.has_best = takes_video, best is not None
        self.reference_seconds = seconds_of(session.reference) if session.reference else None
        self.looks: list[Look] = []
        self._whole_video: tuple[ViewSpec, Path] | None = None

    def show(self, view: ViewSpec, question: str) -> Sequence[Content]:
        takes = (
            [replace(self._take, title="this one"), self._best]
            if view.beside == "best" and self._best
            else [self._take]
        )
        folder = self._take.trajectory.parent / "looks" / _digest(repr((view, [t.episode for t in takes])))
        content: Sequence[Image | Video]
        beside = self._session.reference if view.beside == "reference" else None
        if view.times:
            content = list(map(Image, self._renders.sheets(folder, takes, view.shot, view.times, beside)))
        else:
            content = [self._video(folder, takes, view, beside)]
        files = [self._session.relative(item.path) for item in content]
        shot = view.shot
        details = [f"{view.start:.2f} to {view.end:.2f} s", f"{shot.camera} camera", *shot.overlays]
        details += [f"following {shot.focus}"] * bool(shot.focus) + [f"zoom {shot.zoom:g}"] * (shot.zoom != 1)
        details += ["beside the best earlier iteration"] * (view.beside == "best")
        self.looks.append(Look(question=question, request=", ".join(details), files=files))
        return content

    def _video(self, folder: Path, takes: Sequence[Take], view: ViewSpec, beside: Path | None) -> Video:
        """The provider samples at most `MOST_FPS`, so anything quicker is slowed down."""
        slowdown, fps = max(view.rate / MOST_FPS, 1.0), min(view.rate, MOST_FPS)
        if self._whole_video and self._whole_video[0].shot == view.shot and slowdown == 1 and not view.beside:
            return Video(self._whole_video[1], fps, view.start, view.end)
        path = self._renders.video(folder, takes, view.shot, view.start, view.end, slowdown, beside)
        if not self.looks and slowdown == 1:
            self._whole_video = view, path
        return Video(path, fps)


class VideoJudgeRunner:
    """Asks the model about an evaluation, and stores the result as a `Watched` event."""

    def __init__(self, client: "ModelClient", session: Session, renders: RenderClient) -> None:
        self._client, self._session, self._renders = client, session, renders

    def watch(self, evaluation: Evaluation, question: str = "") -> Watched:
        """Judge the evaluation's typical episode. A failure is recorded as such, never as a rating."""
        session, history = self._session, self._session.history
        earlier = [w for w in evaluation.watched if (w.version, w.question) == (history.version, question)]
        if earlier and earlier[-1].report:
            return earlier[-1]
        take, best = self._take(evaluation), history.best
        rival = history.evaluations[best.evaluation] if best and best.evaluation else evaluation
        beside = None if rival is evaluation else replace(self._take(rival), title="earlier best")
        views = ViewRenderer(session, self._renders, take, beside, self._client.takes_video)
        ep = Trajectory.load(take.trajectory).episode(take.episode)
        stages = evaluation.report.stages[take.episode] if evaluation.report.stages else []
        judge = VideoJudge(history.wish, history.criteria, ep, views, Rejected, stages)
        report, error = None, ""
        try:
            report = ask(
                self._client,
                session,
                # After a failure it is a new conversation, so that a useless reply is not replayed.
                f"video_judge/{evaluation.id}/{history.version}/{_digest(question + '.' * len(earlier))}",
                VideoReport,
                judge.check,
                instructions=judge.instructions,
                prompt=[
                    *references(session, self._client),
                    *judge.first_message(),
                    *([f"Look with particular care at this: {question}"] if question else []),
                ],
                tools=judge.tools,
                max_tool_calls=MOST_LOOKS,
            )
        except (ModelError, NoRenderer, JobFailed) as failure:
            error = str(failure)
        if report and not report.veto and all(seen.rating == "cannot_tell" for seen in report.sightings):
            # The model may not have got the pictures. Having no objection must not count as approval.
            error, report = f"It could rate no criterion: {report.description}", None
        if error:
            session.notice(f"The video judge did not run on {evaluation.id}: {error}")
        where = {"evaluation": evaluation.id, "version": history.version, "episode": take.episode}
        watched = Watched(**where, question=question, looks=views.looks, report=report, error=error)
        session.emit(watched)
        return watched

    def _take(self, evaluation: Evaluation) -> Take:
        return Take(self._session.trajectory(evaluation.id), evaluation.report.typical_episode)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
