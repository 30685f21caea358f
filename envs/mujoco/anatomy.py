"""Reads a robot's anatomy off its model: the root, the standing pose, the feet and the parts."""

from collections.abc import Iterable
from dataclasses import dataclass

import mujoco
import numpy as np

from p2p.envs.mujoco.shapes import Shapes
from p2p.envs.mujoco.terrain import GENERATED_GROUND
from p2p.envs.robot import FLOOR, MOST_OBJECTS, OTHERS, ROBOT

JOINT = mujoco.mjtJoint


@dataclass(frozen=True)
class ModelPart:
    """Where a `Part` lives in the model."""

    name: str
    kind: str
    id: int
    """Its id among the bodies, geoms or sites."""
    body: int
    geoms: tuple[int, ...]


def within_limits(model: mujoco.MjModel, qpos: np.ndarray, joints: Iterable[int]) -> np.ndarray:
    qpos = qpos.copy()
    for joint in joints:
        if model.jnt_limited[joint] and model.jnt_type[joint] != JOINT.mjJNT_BALL:
            (low, high), at = model.jnt_range[joint], model.jnt_qposadr[joint]
            nearest = np.clip(qpos[at], low, high)
            # A reference far outside the range, as at Ant's ankles, says nothing of the stance.
            qpos[at] = nearest if abs(nearest - qpos[at]) < 0.1 * (high - low) else (low + high) / 2
    return qpos


def rise(model: mujoco.MjModel, data: mujoco.MjData, carrying: list[int]) -> np.ndarray:
    """The change of qpos that lifts the robot by 1 m: zeros if it cannot move up and down."""
    change = np.zeros(model.nq)
    for joint in carrying:
        if model.jnt_type[joint] == JOINT.mjJNT_FREE:
            change[model.jnt_qposadr[joint] + 2] = 1
        elif model.jnt_type[joint] == JOINT.mjJNT_SLIDE and abs(data.xaxis[joint, 2]) > 0.9:
            change[model.jnt_qposadr[joint]] = 1 / data.xaxis[joint, 2]
    return change


def body_centres(model: mujoco.MjModel) -> np.ndarray:
    """In each body's frame: its centre of mass. One without mass has its geoms' middle, or its origin."""
    centres, solid = model.body_ipos.copy(), (model.geom_contype | model.geom_conaffinity) != 0
    for body in np.flatnonzero(model.body_mass < mujoco.mjMINVAL)[1:]:
        geoms = model.geom_bodyid == body
        geoms = geoms & solid if (geoms & solid).any() else geoms
        centres[body] = model.geom_pos[geoms].mean(0) if geoms.any() else 0
    return centres


def in_world(offsets: np.ndarray, xpos: np.ndarray, xmat: np.ndarray) -> np.ndarray:
    """Points given in the frames of bodies, which are the last axis but one."""
    return xpos + np.einsum("...bij,bj->...bi", xmat.reshape(*xpos.shape, 3), offsets)


class Anatomy:
    terrain: tuple[int, ...] = ()
    """The geoms of the ground, unless that is one level floor."""

    def __init__(self, model: mujoco.MjModel, upright: tuple[float, ...]) -> None:
        self.model, self.shapes, self.upright = model, Shapes(model), np.array(upright)
        self.driven = self._find_driven()
        self.root = self._find_root()
        self.carrying = self._find_carrying()
        self.roots = self._find_roots()
        """Of each robot: `root`, and then any other arms."""
        self.bodies = [
            b for root in self.roots for b in range(1, model.nbody) if model.body_rootid[b] == root
        ]
        others = (b for b in range(1, model.nbody) if b not in self.bodies)
        self.objects = [b for b in others if model.body(b).name != GENERATED_GROUND]
        simple = np.flatnonzero(model.jnt_type >= JOINT.mjJNT_SLIDE.value).tolist()
        self.joints = [j for j in simple if model.jnt_bodyid[j] in self.bodies and j not in self.carrying]
        self.object_joints = [j for j in simple if model.jnt_bodyid[j] in self.objects]
        self.freedoms = self._freedoms(self.carrying)
        self.floor = self._find_floor()
        self.home = self._stand(self.carrying)
        self.centres = self._find_centres()
        self.home_centres = in_world(self.centres, self.home.xpos, self.home.xmat)
        self.feet = self._find_feet() if "z" in self.freedoms else []
        self.sides = self._sides()
        self.pieces, self.aliases = self._divide()
        self.things = self._find_things()
        """For each body of the model, the name of the thing that it belongs to. Empty for a robot alone."""

    def geoms_of(self, *bodies: int) -> list[int]:
        return [int(geom) for geom in np.flatnonzero(np.isin(self.model.geom_bodyid, bodies))]

    def collides(self, geom: int) -> bool:
        model = self.model
        return bool(
            (model.geom_contype[geom] & model.geom_conaffinity).any()
            or (model.geom_conaffinity[geom] & model.geom_contype).any()
            or geom in (*model.pair_geom1, *model.pair_geom2)
        )

    def thing_names(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(self.things[body] for body in (0, *self.bodies, *self.objects) if self.things)
        )

    def home_centre(self, piece: ModelPart) -> np.ndarray:
        centres = {"body": self.home_centres, "geom": self.home.geom_xpos, "site": self.home.site_xpos}
        return centres[piece.kind][piece.id]

    def body_name(self, body: int) -> str:
        if name := self.model.body(body).name:
            return name
        return "_".join([*self.sides[body], "foot"]) if self.sides.get(body) else f"body_{body}"

    def foot_name(self, body: int) -> str:
        return self.body_name(body)

    def rise(self) -> np.ndarray:
        return rise(self.model, self.home, self.carrying)

    def size(self) -> float:
        """The longest side of the box around the standing robot."""
        home = self.home
        geoms = self.geoms_of(*(body for body in self.bodies if self.model.body_rootid[body] == self.root))
        reach = np.stack([self.shapes.reach(home.geom_xmat, axis) for axis in range(3)], axis=1)
        points = np.vstack([(home.geom_xpos + reach)[geoms], (home.geom_xpos - reach)[geoms], self._frame()])
        return round(float(np.ptp(points, axis=0).max()), 3)

    def _frame(self) -> np.ndarray:
        """(points, 3) that count toward its size besides its geoms."""
        return np.zeros((0, 3))

    def level_freedoms(self) -> list[tuple[int, int]]:
        """The columns of qpos and of qvel that move the root horizontally."""
        model, found = self.model, []
        for joint in self.carrying:
            slides = model.jnt_type[joint] == JOINT.mjJNT_SLIDE and abs(self.home.xaxis[joint, 2]) < 0.5
            for axis in range(2 if model.jnt_type[joint] == JOINT.mjJNT_FREE else int(slides)):
                found.append((int(model.jnt_qposadr[joint]) + axis, int(model.jnt_dofadr[joint]) + axis))
        return found

    def standing_height(self) -> float:
        return float(self.home.xpos[self.root, 2] - self.floor)

    def _find_centres(self) -> np.ndarray:
        return body_centres(self.model)

    def _find_driven(self) -> list[int]:
        return [int(joint) for joint in self.model.actuator_trnid[:, 0]]

    def _find_root(self) -> int:
        return int(self.model.body_rootid[self.model.jnt_bodyid[self.driven[0]]])

    def _find_roots(self) -> list[int]:
        return [self.root]

    def _find_things(self) -> list[str]:
        """Bodies with no joint between them are one thing. What can move is the last to be left unnamed."""
        model, names = self.model, [FLOOR] * self.model.nbody
        if not self.objects and len(self.roots) == 1:
            return []
        for body in self.bodies:
            number = self.roots.index(model.body_rootid[body]) + 1
            names[body] = f"{ROBOT}_{number}" if len(self.roots) > 1 else ROBOT
        solid = [body for body in self.objects if any(map(self.collides, self.geoms_of(body)))]
        tops = {body: int(model.body_weldid[body] or model.body_rootid[body]) for body in solid}
        named = sorted({*tops.values()}, key=lambda top: (not model.body_jntnum[top], top))[:MOST_OBJECTS]
        for body, top in tops.items():
            names[body] = self.body_name(top) if top in named else OTHERS
        return names

    def _find_carrying(self) -> list[int]:
        return [int(j) for j in np.flatnonzero(self.model.jnt_bodyid == self.root) if j not in self.driven]

    def _find_floor(self) -> float:
        planes = np.flatnonzero(self.model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)
        return float(self.model.geom_pos[planes[0], 2]) if len(planes) else 0.0

    def _axis(self, joint: int) -> np.ndarray:
        return self.model.jnt_axis[joint]

    def _freedoms(self, carrying: list[int]) -> tuple[str, ...]:
        names = ("x", "y", "z", "roll", "pitch", "yaw")
        if any(self.model.jnt_type[j] == JOINT.mjJNT_FREE for j in carrying):
            return names
        free = {
            int(np.abs(self._axis(j)).argmax()) + 3 * int(self.model.jnt_type[j] == JOINT.mjJNT_HINGE)
            for j in carrying
        }
        return tuple(names[i] for i in sorted(free))

    def _stand(self, carrying: list[int]) -> mujoco.MjData:
        """The model's reference pose, brought within its joint limits and set down on the floor."""
        model, data = self.model, mujoco.MjData(self.model)
        data.qpos = within_limits(model, data.qpos, self.joints)
        height = None
        for joint in carrying:
            at = model.jnt_qposadr[joint]
            if model.jnt_type[joint] == JOINT.mjJNT_FREE:
                data.qpos[at + 3 : at + 7], height = self.upright, at + 2
            elif model.jnt_type[joint] == JOINT.mjJNT_SLIDE and model.jnt_axis[joint, 2] > 0.9:
                height = at
        mujoco.mj_kinematics(model, data)
        if height is not None:
            data.qpos[height] += self.floor - self._bottom(data, *self.bodies)
            mujoco.mj_kinematics(model, data)
        return data

    def _bottom(self, data: mujoco.MjData, *bodies: int) -> float:
        bottoms = data.geom_xpos[:, 2] - self.shapes.reach(data.geom_xmat)
        return float(bottoms[self.geoms_of(*bodies)].min(initial=np.inf))

    def _find_feet(self) -> list[int]:
        """The ends of the limbs that reach, or nearly reach, the floor."""
        ends = [b for b in self.bodies if b not in self.model.body_parentid]
        height = self.home.xpos[self.root, 2] - self.floor
        return [b for b in ends if self._bottom(self.home, b) - self.floor < 0.25 * height]

    def _sides(self) -> dict[int, list[str]]:
        """Front or back and left or right for each foot: by place, or by name where they overlap."""
        sides: dict[int, list[str]] = {foot: [] for foot in self.feet}
        if len(self.feet) < 2:
            return sides
        offsets = self.home_centres[self.feet] - self.home_centres[self.feet].mean(0)
        named_left = ["left" in self.model.body(foot).name.lower() for foot in self.feet]
        for foot, (x, y, _), left in zip(self.feet, offsets, named_left, strict=True):
            if abs(x) > 0.02:
                sides[foot].append("front" if x > 0 else "back")
            if abs(y) > 0.02:
                sides[foot].append("left" if y > 0 else "right")
            elif any(named_left):
                sides[foot].append("left" if left else "right")
        return sides

    def _divide(self) -> tuple[list[ModelPart], dict[str, str]]:
        model = self.model
        bodies = [*self.bodies, *self.objects]
        pieces = [ModelPart(self.body_name(b), "body", b, b, tuple(self.geoms_of(b))) for b in bodies]
        taken, aliases = {piece.name for piece in pieces}, {}
        for geom in self.geoms_of(*bodies):
            name, body = model.geom(geom).name or f"geom_{geom}", int(model.geom_bodyid[geom])
            if name in taken:
                continue
            if model.body_geomnum[body] == 1:
                aliases[name] = self.body_name(body)
            elif self.collides(geom):
                pieces.append(ModelPart(name, "geom", geom, body, (geom,)))
        for site in range(model.nsite):
            name, body = model.site(site).name or f"site_{site}", int(model.site_bodyid[site])
            if body in bodies and name not in taken:
                pieces.append(ModelPart(name, "site", site, body, ()))
        return pieces, aliases
