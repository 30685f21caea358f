"""The Rollout page, the episodes that are saved there, and datasets."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import FileResponse
from pydantic import Field

from p2p.console import saved_episodes
from p2p.console.clients import CAMERAS, LIVE_SIZE, film_name
from p2p.console.context import default_iteration, policy_evaluations, why_no_takeover
from p2p.console.jobs import VIEWS
from p2p.console.messages import MAX_SECONDS, Address
from p2p.console.saved_episodes import FILM, Timeline, saved_episode
from p2p.console.task_queue import TaskProgress
from p2p.dashboard.common import Body, PageNumber, SessionId, Switch, TheFeed, TheSession, page_of
from p2p.dashboard.routes.console import Consoles, Export, TheConsoles
from p2p.dashboard.templating import render
from p2p.dashboard.urls import file_url, poster_url
from p2p.dashboard.views import SessionView
from p2p.envs.robot import VELOCITY
from p2p.errors import InputError
from p2p.runner.episodes import actuator_names
from p2p.store.episodes import EpisodeDeleted, EpisodeScored, SavedEpisode, StartsSet
from p2p.store.steering import MAX_REMARK_CHARACTERS
from p2p.store.summary import EpisodeSummary, summarise_episode
from p2p.workers.errors import JobFailed

api = APIRouter(prefix="/sessions/{id}", tags=["Episodes"])
pages = APIRouter()

SESSIONS_PER_PAGE, TILES_PER_PAGE = 24, 24


def _episode(session: TheSession, number: int) -> SavedEpisode:
    return saved_episodes.saved_episode(session.history, number)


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


@api.get("/episodes")
def episodes(session: TheSession) -> list[EpisodeSummary]:
    """Those that are not deleted, oldest first."""
    return [
        summarise_episode(episode, session.history.version) for episode in session.history.episodes.listed
    ]


@api.get("/episodes/{number}")
def timeline(consoles: TheConsoles, session_id: SessionId, episode: TheEpisode) -> Timeline:
    """Its actions, states and reward terms, step by step."""
    folder = consoles.session(session_id).episode_folder(episode.number)
    return saved_episodes.timeline(folder, on_robot=bool(episode.saved.robot))


@api.post("/episodes/{number}/critic")
def critic(
    consoles: TheConsoles, session_id: SessionId, episode: TheEpisode, body: CriticChoice
) -> list[float | None]:
    """A critic's value before each step, computed now. A server is asked every 0.1 s, with null between."""
    try:
        return saved_episodes.critic_values(
            consoles.context(session_id), episode.number, body.critic, body.pictures
        )
    except JobFailed as error:
        raise InputError(str(error)) from error


@api.put("/episodes/{number}/review")
def review(consoles: TheConsoles, session_id: SessionId, episode: TheEpisode, body: Review) -> EpisodeSummary:
    """Mark it a pass or a fail, with a note."""
    session = consoles.session(session_id)
    saved_episodes.review(session, episode.number, body.passed, body.note)
    return summarise_episode(session.history.episodes.by_number[episode.number], session.history.version)


@api.post("/episodes/{number}/finish", status_code=202)
def finish_episode(consoles: TheConsoles, session_id: SessionId, episode: TheEpisode) -> TaskProgress | None:
    """Try again to make its videos and measurements, if that failed."""
    consoles.finish(session_id, episode.number)
    return consoles.save_progress(session_id, episode.number)


@api.delete("/episodes/{number}", status_code=204)
def delete_episode(consoles: TheConsoles, session_id: SessionId, episode: TheEpisode) -> None:
    """Keep it from the loop and from exports. Its files stay."""
    consoles.session(session_id).emit(EpisodeDeleted(number=episode.number, deleted=True))


@api.post("/episodes/{number}/restore", status_code=204)
def restore_episode(consoles: TheConsoles, session_id: SessionId, episode: TheEpisode) -> None:
    """Take back its deletion."""
    consoles.session(session_id).emit(EpisodeDeleted(number=episode.number, deleted=False))


@api.put("/takeover-starts", status_code=204)
def takeover_starts(consoles: TheConsoles, session: TheSession, body: Switch) -> None:
    """Set whether new trials start some episodes from the states where a person took over."""
    if session.summary.kind != "run":
        raise InputError("A session of `p2p train` has no next iteration. Start one with `p2p run`.")
    consoles.session(session.id).emit(StartsSet(on=body.on))


@api.post("/dataset", status_code=202)
def make_dataset(
    consoles: TheConsoles, session_id: SessionId, body: DatasetChoice | None = None
) -> Export | None:
    """Start on a LeRobot dataset in the background, unless one is being made."""
    consoles.export(session_id, body.episodes if body else None)
    return consoles.export_progress(session_id)


@api.get("/dataset")
def dataset_progress(consoles: TheConsoles, session_id: SessionId) -> Export | None:
    """How far it is. Null if this server has not been asked for one."""
    return consoles.export_progress(session_id)


@api.get("/dataset.zip", response_class=FileResponse)
def dataset(consoles: TheConsoles, session_id: SessionId) -> FileResponse:
    """The dataset that was made last, unless it is outdated."""
    file = consoles.dataset(session_id)
    return FileResponse(file, filename=file.name)


@dataclass(frozen=True)
class Tile:
    session: SessionView
    episode: SavedEpisode
    progress: TaskProgress | None
    """Of its measurements and videos, until they are done."""

    @classmethod
    def of(cls, consoles: Consoles, session: SessionView, episode: SavedEpisode) -> "Tile":
        if episode.finished:
            return cls(session, episode, None)
        if (
            consoles.save_progress(session.id, episode.number) is None
        ):  # the server that saved it has stopped since
            consoles.finish(session.id, episode.number)
        return cls(session, episode, consoles.save_progress(session.id, episode.number))

    @property
    def api(self) -> str:
        return f"{self.session.api}/episodes/{self.episode.number}"

    @property
    def scored(self) -> EpisodeScored | None:
        return self.episode.scores.get(self.session.history.version)

    @property
    def videos(self) -> list[str]:
        return [file_url(self.session.id, self._film(camera)) for camera in CAMERAS if self.episode.filmed]

    @property
    def poster(self) -> str:
        return poster_url(self.session.id, self._film(CAMERAS[0]))

    def _film(self, camera: str) -> str:
        return f"episodes/{self.episode.number}/{FILM}/{film_name(0, camera)}"


@pages.get("/rollout")
def rollout_sessions_page(request: Request, feed: TheFeed, page: PageNumber = 1) -> Response:
    trained = [summary for summary in feed.summaries() if summary.best_iteration]
    return render(request, "rollouts.html", page=page_of(trained, page, SESSIONS_PER_PAGE))


@pages.get("/sessions/{id}/rollout")
def rollout_page(
    request: Request,
    consoles: TheConsoles,
    session: TheSession,
    episode: int | None = None,
    page: PageNumber = 1,
) -> Response:
    history, reason = session.history, why_no_takeover(consoles.session(session.id).env)
    robot = None if reason else consoles.context(session.id).robot
    shown = page_of(history.episodes.listed[::-1], page, TILES_PER_PAGE)
    return render(
        request,
        "rollout.html",
        session=session,
        why_no_takeover=reason,
        robot=robot,
        actuators=list(zip(actuator_names(robot), robot.actuators, strict=True)) if robot else [],
        iterations=list(policy_evaluations(history))[::-1],
        default_iteration=default_iteration(history),
        number_names=saved_episodes.number_names,
        velocity=VELOCITY,
        views=VIEWS,
        size=LIVE_SIZE,
        most_seconds=MAX_SECONDS,
        page=shown,
        tiles=[Tile.of(consoles, session, kept) for kept in shown.items],
        replayed=None if episode is None else Tile.of(consoles, session, saved_episode(history, episode)),
        export=consoles.export_progress(session.id),
    )
