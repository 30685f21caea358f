"""Episodes saved in the console, and datasets."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.responses import FileResponse
from pydantic import Field

from p2p.console import replaying, reviewing
from p2p.console.backlog import Standing
from p2p.console.messages import Address
from p2p.console.replaying import Timeline
from p2p.dashboard.api.bodies import Body, Switch
from p2p.dashboard.consoles import Desk, Export
from p2p.dashboard.library import SessionId, TheSession
from p2p.errors import InputError
from p2p.store.episodes import EpisodeDeleted, SavedEpisode, StartsSet
from p2p.store.steering import MAX_REMARK_CHARACTERS
from p2p.store.summary import EpisodeSummary, summarise_episode
from p2p.workers.errors import JobFailed

router = APIRouter(prefix="/sessions/{id}", tags=["Episodes"])


async def _desk(request: Request) -> Desk:
    return request.app.state.desk


def _episode(session: TheSession, number: int) -> SavedEpisode:
    return reviewing.saved_episode(session.history, number)


TheDesk = Annotated[Desk, Depends(_desk)]
TheEpisode = Annotated[SavedEpisode, Depends(_episode)]


class Review(Body):
    passed: bool | None
    """Null takes a verdict back."""
    note: str = Field("", max_length=MAX_REMARK_CHARACTERS)


class CriticChoice(Body):
    critic: int | Address
    """An iteration's number, or the address of an openpi server."""
    pictures: bool = True
    """Whether a server is sent the camera's picture."""


class DatasetChoice(Body):
    episodes: Literal["saved", "evaluation", "all"] | None = None
    """Null: the saved ones, or if there are none, the evaluation's."""


@router.get("/episodes")
def episodes(session: TheSession) -> list[EpisodeSummary]:
    """Those that are not deleted, oldest first."""
    return [summarise_episode(episode, session.history.version) for episode in session.history.episodes.kept]


@router.get("/episodes/{number}")
def timeline(desk: TheDesk, session_id: SessionId, episode: TheEpisode) -> Timeline:
    """Its actions, states and reward terms, step by step."""
    return replaying.timeline(desk.session(session_id).episode_folder(episode.number))


@router.post("/episodes/{number}/critic")
def critic(
    desk: TheDesk, session_id: SessionId, episode: TheEpisode, body: CriticChoice
) -> list[float | None]:
    """A critic's value before each step, computed now. A server is asked every 0.1 s, with null between."""
    try:
        return replaying.critic_values(desk.kit(session_id), episode.number, body.critic, body.pictures)
    except JobFailed as error:
        raise InputError(str(error)) from error


@router.put("/episodes/{number}/review")
def review(desk: TheDesk, session_id: SessionId, episode: TheEpisode, body: Review) -> EpisodeSummary:
    """Mark it a pass or a fail, with a note."""
    session = desk.session(session_id)
    reviewing.review(session, episode.number, body.passed, body.note)
    return summarise_episode(session.history.episodes.by_number[episode.number], session.history.version)


@router.post("/episodes/{number}/finish", status_code=202)
def finish_episode(desk: TheDesk, session_id: SessionId, episode: TheEpisode) -> Standing | None:
    """Try again to make its videos and measurements, if that failed."""
    desk.finish(session_id, episode.number)
    return desk.saving(session_id, episode.number)


@router.delete("/episodes/{number}", status_code=204)
def delete_episode(desk: TheDesk, session_id: SessionId, episode: TheEpisode) -> None:
    """Keep it from the loop and from exports. Its files stay."""
    desk.session(session_id).emit(EpisodeDeleted(number=episode.number, deleted=True))


@router.post("/episodes/{number}/restore", status_code=204)
def restore_episode(desk: TheDesk, session_id: SessionId, episode: TheEpisode) -> None:
    """Take back its deletion."""
    desk.session(session_id).emit(EpisodeDeleted(number=episode.number, deleted=False))


@router.put("/takeover-starts", status_code=204)
def takeover_starts(desk: TheDesk, session: TheSession, body: Switch) -> None:
    """Set whether new trials start some episodes from the states where a person took over."""
    if session.summary.kind != "run":
        raise InputError("A session of `p2p train` has no next iteration. Start one with `p2p run`.")
    desk.session(session.id).emit(StartsSet(on=body.on))


@router.post("/dataset", status_code=202)
def make_dataset(desk: TheDesk, session_id: SessionId, body: DatasetChoice | None = None) -> Export | None:
    """Start on a LeRobot dataset in the background, unless one is being made."""
    desk.export(session_id, body.episodes if body else None)
    return desk.exporting(session_id)


@router.get("/dataset")
def dataset_progress(desk: TheDesk, session_id: SessionId) -> Export | None:
    """How far it is. Null if this server has not been asked for one."""
    return desk.exporting(session_id)


@router.get("/dataset.zip", response_class=FileResponse)
def dataset(desk: TheDesk, session_id: SessionId) -> FileResponse:
    """The dataset that was made last, unless it is outdated."""
    file = desk.dataset(session_id)
    return FileResponse(file, filename=file.name)
