"""Draws stored states. Shadows, reflections and multisampling are off: in software they cost 10 times."""

import math
from itertools import pairwise

import mujoco
import numpy as np

from p2p.envs.mujoco.canvas import Canvas
from p2p.envs.mujoco.model import LoadedModel, quiet
from p2p.envs.mujoco.shapes import thin_meshes
from p2p.envs.mujoco.terrain import Terrain
from p2p.envs.shot import (
    FIELD_OF_VIEW,
    SKY,
    TRAIL_SECONDS,
    CameraPath,
    Shot,
    camera_path,
    detail_size,
    handled_parts,
    start_ring,
)
from p2p.envs.trajectory import Episode

GEOM, FLAG = mujoco.mjtGeom, mujoco.mjtRndFlag
SHADOW, FACING, TRAIL, CONTACT = (
    (0.42, 0.46, 0.52, 1),
    (0.9, 0.1, 0.1, 1),
    (0.1, 0.35, 0.95, 1),
    (0, 0.8, 0.2, 1),
)
TRAIL_SEGMENTS = 80
SWIMMING_TRAIL = 6  # times as long, or it would hide under so slow a robot
MARK, START = (0.1, 0.1, 0.1, 1), (1, 0.45, 0, 1)
FLOOR_REACH = 24
"""In robot sizes. The floor moves along with the camera, by whole metres."""
MESH_GRAIN = 0.012
"""As a share of the robot's size: about two pixels."""


class MujocoRenderer:
    """See `p2p.envs.simulator.Follows`."""

    def __init__(self, loaded: LoadedModel, ep: Episode, shot: Shot) -> None:
        self._ep, self._shot, self._anatomy = ep, shot, loaded.anatomy
        self._model, anatomy = _staged(loaded, shot), loaded.anatomy
        self._terrain = (
            Terrain(anatomy.model, anatomy.shapes, anatomy.terrain, 1) if anatomy.terrain else None
        )
        robot, self._detail = loaded.robot, detail_size(loaded.robot)
        thin_meshes(self._model, self._detail * MESH_GRAIN / shot.zoom)
        shaded = anatomy.bodies if robot.feet else []
        if handled := handled_parts(robot):
            shaded = [anatomy.pieces[column].body for column in robot.index(*handled)]
        self._shadows = _shadow_shapes(self._model, shaded)
        self._data, self._camera = mujoco.MjData(self._model), mujoco.MjvCamera()
        self._planes = np.flatnonzero(self._model.geom_type == GEOM.mjGEOM_PLANE.value)
        self._canvas = Canvas(self._model, shot.size)
        flags = self._canvas.scene.flags
        for flag in (FLAG.mjRND_SHADOW, FLAG.mjRND_REFLECTION, FLAG.mjRND_HAZE):
            flags[flag] = False
        flags[FLAG.mjRND_FOG] = True
        self.follow(ep, camera_path(ep, shot))

    def follow(self, ep: Episode, path: CameraPath) -> None:
        self._ep, self._path = ep, path
        self._camera.azimuth, self._camera.elevation = path.azimuth, path.elevation
        self._camera.distance = path.distance

    def draw(self, frame: int) -> np.ndarray:
        if self._model.nmocap and "sim_state" in self._ep.arrays:  # qpos does not say where those bodies are
            state = self._ep.arrays["sim_state"][frame]
            mujoco.mj_setState(self._model, self._data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
        self._data.qpos = self._ep.arrays["qpos"][frame]
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
        self._camera.lookat = self._path.look_at[frame]
        for plane in self._planes:  # an endless one takes twice as long to draw as all the rest
            place, axes = self._data.geom_xpos[plane], self._data.geom_xmat[plane].reshape(3, 3)[:, :2]
            place += axes @ ((self._camera.lookat - place) @ axes).round()
        self._canvas.show(self._data, self._camera)
        self._cast_shadows()
        overlays = {
            "facing": self._facing,
            "trail": self._trail,
            "metres": self._metres,
            "start": self._start,
            "contacts": self._contacts,
        }
        for name in overlays.keys() & self._shot.overlays:
            overlays[name](frame)
        return self._canvas.picture()

    def close(self) -> None:
        self._canvas.close()

    def _add(
        self, kind: int, rgba: tuple[float, ...], size: object, pos: object, mat: object
    ) -> mujoco.MjvGeom:
        scene = self._canvas.scene
        geom, scene.ngeom = scene.geoms[scene.ngeom], scene.ngeom + 1
        mujoco.mjv_initGeom(geom, kind, size, pos, mat, np.array(rgba, np.float32))
        geom.specular = 0
        return geom

    def _line(
        self, kind: int, rgba: tuple[float, ...], width: float, start: np.ndarray, end: np.ndarray
    ) -> None:
        geom = self._add(kind, rgba, np.zeros(3), np.zeros(3), np.eye(3).ravel())
        mujoco.mjv_connector(geom, kind, width * self._detail, start.astype(float), end.astype(float))

    def _on_ground(self, point: np.ndarray) -> np.ndarray:
        if self._terrain is None:
            return np.array([*point[:2], self._anatomy.floor])
        self._terrain.place(self._data.xpos[None], self._data.xquat[None])
        return np.array([*point[:2], self._terrain.surface(point[None, None])[0].item()])

    def _cast_shadows(self) -> None:
        """Each geom again, pressed flat on the floor: the cue for height."""
        for geom, kind in self._shadows.items():
            place = self._on_ground(self._data.geom_xpos[geom]) + np.array([0, 0, 0.004])
            flat = self._data.geom_xmat[geom] * np.repeat([1, 1, 0.002], 3)
            self._add(kind, SHADOW, self._model.geom_size[geom], place, flat)

    def _facing(self, frame: int) -> None:
        """An arrow fixed to the torso, pointing where the robot's front does."""
        robot, nose = self._ep.robot, np.zeros(3)
        if robot.freedoms:
            mujoco.mju_rotVecQuat(nose, np.array([1.0, 0, 0]), self._ep.root_quat[frame].astype(float))
            start = self._ep.pos("torso")[frame]
            self._line(GEOM.mjGEOM_ARROW, FACING, 0.018, start, start + nose * robot.size * 1.1)

    def _trail(self, frame: int) -> None:
        first = max(
            frame - round(TRAIL_SECONDS * (SWIMMING_TRAIL if self._ep.robot.swims else 1) / self._ep.dt), 0
        )
        part = self._shot.trailed(self._ep.robot)
        points = self._ep.pos(part)[np.unique(np.linspace(first, frame, TRAIL_SEGMENTS, dtype=int))]
        for start, end in pairwise(points):
            self._line(GEOM.mjGEOM_CAPSULE, TRAIL, 0.006, start, end)

    def _metres(self, frame: int) -> None:
        """Labels on the floor, a little to the robot's right: squares alone all look alike."""
        (x, y, _), size = self._path.look_at[frame], self._ep.robot.size
        for metre in range(math.ceil(x - size), math.floor(x + size) + 1) if self._ep.robot.freedoms else ():
            place = self._on_ground(np.array([metre, y - 0.42 * size, self._ep.root_pos[frame, 2]]))
            self._add(
                GEOM.mjGEOM_SPHERE, MARK, np.full(3, 0.015 * size), place, np.eye(3).ravel()
            ).label = f"{metre} m"

    def _start(self, frame: int) -> None:
        for start, end in pairwise(map(self._on_ground, start_ring(self._ep, self._shot))):
            self._line(GEOM.mjGEOM_CYLINDER, START, 0.008, start, end)

    def _contacts(self, frame: int) -> None:
        for place in self._ep.part_pos[frame, self._ep.contact[frame] | self._ep.grazed[frame]]:
            size = np.full(3, 0.055 * self._detail)
            self._add(GEOM.mjGEOM_SPHERE, CONTACT, size, place.astype(float), np.eye(3).ravel())


def _shadow_shapes(model: mujoco.MjModel, bodies: list[int]) -> dict[int, int]:
    """The geoms that cast shadows, with their shapes. A body that is all meshes casts ovals."""
    meshes, own = model.geom_type == GEOM.mjGEOM_MESH.value, np.isin(model.geom_bodyid, bodies)
    needless = meshes & np.isin(model.geom_bodyid, model.geom_bodyid[~meshes])
    kinds = np.where(meshes, GEOM.mjGEOM_ELLIPSOID.value, model.geom_type)
    return {int(geom): int(kinds[geom]) for geom in np.flatnonzero(own & ~needless)}


def _staged(loaded: LoadedModel, shot: Shot) -> mujoco.MjModel:
    """The model under a plain sky, on a floor of half-metre squares that fades into it."""
    spec, texture = loaded.appearance(), mujoco.mjtTexture
    for own in [t for t in spec.textures if t.type == texture.mjTEXTURE_SKYBOX]:
        spec.delete(own)
    sky = {"builtin": mujoco.mjtBuiltin.mjBUILTIN_FLAT, "rgb1": SKY, "rgb2": SKY, "width": 8, "height": 48}
    spec.add_texture(name="p2p_sky", type=texture.mjTEXTURE_SKYBOX, **sky)
    checker, reach = mujoco.mjtBuiltin.mjBUILTIN_CHECKER, math.ceil(FLOOR_REACH * loaded.robot.size) + 1
    squares = {"rgb1": (0.62, 0.66, 0.7), "rgb2": (0.7, 0.73, 0.77), "width": 128, "height": 128}
    spec.add_texture(name="p2p_floor", type=texture.mjTEXTURE_2D, builtin=checker, **squares)
    material = spec.add_material(name="p2p_floor", texuniform=True, texrepeat=(2, 2), specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "p2p_floor"
    for geom in spec.geoms:
        if geom.type == GEOM.mjGEOM_PLANE:
            geom.material, geom.rgba, geom.size = "p2p_floor", (1, 1, 1, 1), (reach, reach, reach)
        elif geom.type == GEOM.mjGEOM_HFIELD:
            geom.material, geom.rgba = "p2p_floor", (1, 1, 1, 1)
    for light in list(spec.lights):
        spec.delete(light)
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=(0, 0.3, -1), diffuse=(0.55,) * 3
    )
    spec.visual.headlight.ambient, spec.visual.headlight.diffuse = (0.35,) * 3, (0.3,) * 3
    spec.visual.global_.offwidth, spec.visual.global_.offheight = shot.size
    spec.visual.global_.fovy = FIELD_OF_VIEW
    quality = spec.visual.quality
    quality.offsamples, quality.shadowsize, quality.numslices, quality.numstacks = 0, 0, 14, 8
    quality.numquads, spec.visual.rgba.fog = 1, (*SKY, 1)
    spec.visual.map.fogstart, spec.visual.map.fogend = FLOOR_REACH / 3, FLOOR_REACH
    spec.stat.extent = loaded.robot.size
    spec.visual.map.znear, spec.visual.map.zfar = 0.1, 25
    with quiet():
        return spec.compile()
