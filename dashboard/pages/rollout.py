"""The rollout console's page, and the list of sessions that leads to it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from p2p.console.backlog import Standing
from p2p.console.cameras import CAMERAS, LIVE_SIZE, film_name
from p2p.console.jobs.filming import VIEWS
from p2p.console.kit import foremost, obstacle, policies
from p2p.console.messages import MAX_SECONDS
from p2p.console.reviewing import saved_episode
from p2p.console.saving import FILM
from p2p.dashboard.api.episodes import TheDesk
from p2p.dashboard.artefacts import file_url, poster_url
from p2p.dashboard.consoles import Desk
from p2p.dashboard.library import TheFeed, TheSession
from p2p.dashboard.searching import page_of
from p2p.dashboard.templating import render
from p2p.dashboard.views import SessionView
from p2p.runner.recording import actuator_names
from p2p.store.episodes import EpisodeScored, SavedEpisode

router = APIRouter()
SESSIONS_PER_PAGE, TILES_PER_PAGE = 24, 24
PageNumber = Annotated[int, Query(ge=1)]


@dataclass(frozen=True)
class Tile:
    session: SessionView
    episode: SavedEpisode
    standing: Standing | None
    """Of the work that is left to do on it."""

    @classmethod
    def of(cls, desk: Desk, session: SessionView, episode: SavedEpisode) -> "Tile":
        if episode.finished:
            return cls(session, episode, None)
        if desk.saving(session.id, episode.number) is None:  # the server that saved it has stopped since
            desk.finish(session.id, episode.number)
        return cls(session, episode, desk.saving(session.id, episode.number))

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


@router.get("/rollout")
def choose_session(request: Request, feed: TheFeed, page: PageNumber = 1) -> Response:
    trained = [summary for summary in feed.summaries() if summary.best_iteration]
    return render(request, "rollouts.html", page=page_of(trained, page, SESSIONS_PER_PAGE))


@router.get("/sessions/{id}/rollout")
def rollout(
    request: Request, desk: TheDesk, session: TheSession, episode: int | None = None, page: PageNumber = 1
) -> Response:
    history, reason = session.history, obstacle(desk.session(session.id).env)
    robot = None if reason else desk.kit(session.id).robot
    shown = page_of(history.episodes.kept[::-1], page, TILES_PER_PAGE)
    return render(
        request,
        "rollout.html",
        session=session,
        obstacle=reason,
        robot=robot,
        actuators=list(zip(actuator_names(robot), robot.actuators, strict=True)) if robot else [],
        iterations=list(policies(history))[::-1],
        foremost=foremost(history),
        views=VIEWS,
        size=LIVE_SIZE,
        most_seconds=MAX_SECONDS,
        page=shown,
        tiles=[Tile.of(desk, session, kept) for kept in shown.items],
        replayed=None if episode is None else Tile.of(desk, session, saved_episode(history, episode)),
        export=desk.exporting(session.id),
    )
