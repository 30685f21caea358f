"""Renders stored episodes, alone or side by side, as a video or as sheets of stills."""

import math
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from p2p.envs.catalog import Env
from p2p.envs.shot import Shot
from p2p.envs.simulator import RobotNotVisible
from p2p.envs.trajectory import Episode, Trajectory
from p2p.envs.video import Film, Footage, frame_rate, play, stamp, tile, write_video
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.results import VIDEO

STILLS_PER_SHEET = 12
POSES_PER_ROW = 5


def probe(job: JobContext) -> dict[str, Any]:
    """Fails unless the GL back end in MUJOCO_GL can draw."""
    import mujoco

    from p2p.envs.mujoco.canvas import Canvas

    model = mujoco.MjModel.from_xml_string('<mujoco><worldbody><geom size="1"/></worldbody></mujoco>')
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with closing(Canvas(model, (32, 32))) as canvas:
        mujoco.mjv_defaultFreeCamera(model, camera := mujoco.MjvCamera())
        canvas.show(data, camera)
        if not canvas.picture().any():
            raise RuntimeError("it drew an empty picture")
    return {}


def main(job: JobContext) -> dict[str, Any]:
    """Pictures that do not show the robot are thrown away, and made again in a way that may."""
    asked = Shot(**job.spec["shot"])
    solid = replace(asked, solids=True)
    tries = [(asked, ""), (solid, ""), (replace(solid, camera="top", zoom=1.0), "from above: it was hidden")]
    for shot, remark in tries:
        try:
            return _render(job, shot, remark)
        except RobotNotVisible as error:
            cause = error
            for draft in (job.folder / VIDEO, *job.folder.glob("sheet-*.jpg")):
                draft.unlink(missing_ok=True)
    raise RobotNotVisible(f"{cause} Its collision shapes and a view from above did not show it either.")


def _render(job: JobContext, shot: Shot, remark: str) -> dict[str, Any]:
    spec, env = job.spec, Env(**job.spec["env"])
    with ExitStack() as stack:
        episodes = [
            Trajectory.load(Path(take["trajectory"])).episode(take["episode"]) for take in spec["takes"]
        ]
        beside = [Footage(Path(spec["beside"]), shot.size)] if spec.get("beside") else []
        if cameras := spec.get("cameras"):
            shots = [replace(shot, camera=camera) for camera in cameras] if not remark else [shot]
            return {"files": [_poses(job.folder, env, episodes[0], shots, spec["stills"], beside)]}
        films: list[Film | Footage] = [
            Film(
                stack.enter_context(closing(env.renderer(ep, shot))),
                ep,
                shot,
                f"{take['title']} {remark}".strip(),
            )
            for ep, take in zip(episodes, spec["takes"], strict=True)
        ]
        films[:0] = beside
        if spec["stills"]:
            return {"files": _sheets(job.folder, films, spec["stills"])}
        ep, slowdown = episodes[0], spec["slowdown"]
        fps, end = frame_rate(ep.dt, slowdown), ep.seconds if spec["end"] is None else spec["end"]
        write_video(job.folder / VIDEO, play(films, spec["start"], end, 1 / (fps * slowdown)), fps)
    return {"files": [VIDEO]}


def _poses(
    folder: Path, env: Env, ep: Episode, shots: list[Shot], stills: list[float], beside: list[Footage]
) -> str:
    """One sheet in reading order, with each moment's views one above the other."""
    views = []
    for shot in shots:
        with closing(env.renderer(ep, shot)) as renderer:
            film = Film(renderer, ep, shot, shot.camera if len(shots) > 1 else "")
            views.append([film.picture(time) for time in stills])
    for pictures in views:
        for picture, time in zip(pictures, stills, strict=True):
            stamp(picture, (8, 6), f"{time:.2f} s")  # as its author wrote it, over the nearest frame's
    views[:0] = [[footage.picture(time) for time in stills] for footage in beside]
    rows = math.ceil(len(stills) / POSES_PER_ROW)
    moments = [tile(pictures, 1) for pictures in zip(*views, strict=True)]
    tile(moments, math.ceil(len(stills) / rows)).save(folder / "sheet-1.jpg", quality=88)
    return "sheet-1.jpg"


def _sheets(folder: Path, films: list[Film | Footage], stills: list[float]) -> list[str]:
    """One film fills the sheet in reading order. Several get a row each."""
    names: list[str] = []
    columns = 4
    per_sheet = STILLS_PER_SHEET if len(films) == 1 else columns
    for first in range(0, len(stills), per_sheet):
        moments = stills[first : first + per_sheet]
        pictures = [film.picture(time) for film in films for time in moments]
        names.append(f"sheet-{len(names) + 1}.jpg")
        tile(pictures, min(columns, len(moments))).save(folder / names[-1], quality=88)
    return names
