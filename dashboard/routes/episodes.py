"""The Rollout page, the episodes that are saved there, and datasets."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import FileResponse
from pydantic import Field

from p2p.console import saved_episodes
from p2p.console.clients import CAMERAS, LIVE_SIZE, film_name
from p2p.console.context import default_iteration, policy_evaluations, why_no_takeover
from p2p.console.jobs import VIEWS
from p2p.console.key_mapping import PRESETS
from p2p.console.messages import MAX_SECONDS, Address, Mapping
from p2p.console.saved_episodes import FILM, NoteConflict, Timeline, saved_episode
from p2p.console.takeover import first_setup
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


class ReviewChange(Body):
    passed: bool | None = None
    """Null takes a verdict back. Left out, the verdict stays."""
    note: str = Field("", max_length=MAX_REMARK_CHARACTERS)
    """Left out, the note stays."""
    replaces: str | None = None
    """The note that was edited. If it is another by now, the answer is 409."""


class CriticChoice(Body):
    critic: int | Address
    """An iteration's number, or the address of an openpi server."""
    pictures: bool = True
    """Whether a server is sent the camera's picture."""
    mapping: Mapping = ""
    """What a server is sent, as lines of `its key = our key`. Empty: the default keys."""


class DatasetChoice(Body):
    episodes: Literal["saved", "evaluation", "all"] | None = None
    """Null: the saved ones, or if there are none, the evaluation's."""


@api.get("/episodes")
def episodes(session: TheSession, deleted: bool = False) -> list[EpisodeSummary]:
    """Those that are not deleted, or else those that are, oldest first."""
    known, version = session.history.episodes, session.history.version
    return [summarise_episode(episode, version) for episode in (known.deleted if deleted else known.listed)]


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
    return consoles.critic_values(session_id, episode.number, body.critic, body.pictures, body.mapping)


@api.delete("/episodes/{number}/critic", status_code=204)
def stop_critic(consoles: TheConsoles, session_id: SessionId, episode: TheEpisode) -> None:
    """Stop waiting for a critic's values."""
    consoles.stop_critics(session_id, episode.number)


@api.put("/episodes/{number}/review")
def review(consoles: TheConsoles, session_id: SessionId, episode: TheEpisode, body: Review) -> EpisodeSummary:
    """Mark it a pass or a fail, with a note."""
    session = consoles.session(session_id)
    saved_episodes.review(session, episode.number, body.passed, body.note)
    return summarise_episode(session.history.episodes.by_number[episode.number], session.history.version)


@api.patch("/episodes/{number}/review")
def amend_review(
    consoles: TheConsoles, session_id: SessionId, episode: TheEpisode, body: ReviewChange
) -> EpisodeSummary:
    """Change its verdict or its note, and keep the other."""
    session, changes = consoles.session(session_id), body.model_dump(exclude_unset=True, exclude={"replaces"})
    try:
        saved_episodes.amend_review(session, episode.number, changes, body.replaces)
    except NoteConflict as error:
        raise HTTPException(409, str(error)) from error
    return summarise_episode(session.history.episodes.by_number[episode.number], session.history.version)


@api.post("/episodes/{number}/finish", status_code=202)
def finish_episode(consoles: TheConsoles, session_id: SessionId, episode: TheEpisode) -> TaskProgress | None:
    """Try again to make its videos and measurements, if that failed."""
    consoles.finish(session_id, episode.number)
    return consoles.save_progress(session_id, episode.number)


@api.delete("/episodes/{number}/measuring", status_code=204)
def stop_measuring(consoles: TheConsoles, session_id: SessionId, episode: TheEpisode) -> None:
    """Stop waiting for the policy server against which its takeovers are measured. `finish` starts again."""
    consoles.stop_measuring(session_id, episode.number)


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


@api.delete("/dataset", status_code=204)
def cancel_dataset(consoles: TheConsoles, session_id: SessionId) -> None:
    """Stop making it."""
    consoles.cancel_export(session_id)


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
    measuring: TaskProgress | None
    """Of its takeovers against the policy, while that is still to do."""

    @classmethod
    def of(cls, consoles: Consoles, session: SessionView, episode: SavedEpisode) -> "Tile":
        if not episode.finished and consoles.save_progress(session.id, episode.number) is None:
            consoles.finish(session.id, episode.number)  # the server that saved it has stopped since
        saving = consoles.save_progress(session.id, episode.number)
        measuring = consoles.measuring_progress(session.id, episode.number)
        if episode.finished:  # the task that made its videos is about to hand over
            saving, measuring = None, saving if saving and saving.active else measuring
        return cls(session, episode, saving, measuring if episode.unmeasured_takeovers else None)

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
    trained = page_of([row.id for row in feed.listing() if row.score is not None], page, SESSIONS_PER_PAGE)
    return render(request, "rollouts.html", page=trained, shown=feed.summaries_of(trained.items))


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
        setup=first_setup(consoles.context(session.id)) if robot else None,
        actuators=list(zip(actuator_names(robot), robot.actuators, strict=True)) if robot else [],
        iterations=list(policy_evaluations(history))[::-1],
        default_iteration=default_iteration(history),
        number_names=saved_episodes.number_names,
        velocity=VELOCITY,
        views=VIEWS,
        presets=PRESETS,
        size=LIVE_SIZE,
        most_seconds=MAX_SECONDS,
        page=shown,
        tiles=[Tile.of(consoles, session, kept) for kept in shown.items],
        replayed=None if episode is None else Tile.of(consoles, session, saved_episode(history, episode)),
        export=consoles.export_progress(session.id),
    )
