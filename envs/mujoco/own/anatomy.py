"""The anatomy of a model that was not made for us: meshes for show, unnamed geoms, feet that are geoms."""

from collections.abc import Sequence

import mujoco
import numpy as np

from p2p.envs.errors import UnknownName
from p2p.envs.mujoco.anatomy import JOINT, Anatomy, Piece
from p2p.envs.mujoco.own.frame import carrying_joints, driven_joints, floor_height, words

GENERATED = "p2p_"
TIP_WORDS = ("tcp", "tip", "fingertip", "pinch", "grasp", "gripper", "attachment", "ee", "finger", "hand")
TARGET_WORDS = {"target", "goal"}


class OwnAnatomy(Anatomy):
    def __init__(
        self, model: mujoco.MjModel, root: str, home: Sequence[float], feet: Sequence[str] | None = None
    ) -> None:
        """`home` is a qpos. `feet` are bodies or geoms, and are inferred if not given."""
        self._root_name, self._named_feet = root, feet
        self._pose = mujoco.MjData(model)
        self._pose.qpos = home
        mujoco.mj_forward(model, self._pose)
        self._soles: dict[int, tuple[str, tuple[int, ...]]] = {}
        """For a leg's last body, the name and geoms of a foot that is only a part of it."""
        super().__init__(model, tuple(self._pose.xquat[model.body(root).id]))

    def _find_driven(self) -> list[int]:
        return [joint for actuator in range(self.model.nu) for joint in driven_joints(self.model, actuator)]

    def _find_root(self) -> int:
        return int(self.model.body(self._root_name).id)

    def _find_carrying(self) -> list[int]:
        return carrying_joints(self.model, self.root)

    def _find_floor(self) -> float:
        return floor_height(self.model, self._pose) or 0.0

    def _axis(self, joint: int) -> np.ndarray:
        return self._pose.xaxis[joint]

    def _stand(self, carrying: list[int]) -> mujoco.MjData:
        return self._pose

    def geoms_of(self, *bodies: int) -> list[int]:
        """What is only for show does not count, unless a body has nothing else."""
        each = [super(OwnAnatomy, self).geoms_of(body) for body in bodies]
        return [geom for geoms in each for geom in [*filter(self.collides, geoms)] or geoms]

    def body_name(self, body: int) -> str:
        return self.model.body(body).name

    def foot_name(self, body: int) -> str:
        return self._soles[body][0] if body in self._soles else self.body_name(body)

    def _find_feet(self) -> list[int]:
        if self._named_feet is not None:
            return list(dict.fromkeys(map(self._named_foot, self._named_feet)))
        solid = [body for body in self.bodies if any(map(self.collides, self.geoms_of(body)))]
        inner = {ancestor for body in solid for ancestor in self._ancestors(body)}
        height = self.home.xpos[self.root, 2] - self.floor
        ends = [body for body in solid if body not in inner and body != self.root]
        return [body for body in ends if self._bottom(self.home, body) - self.floor < 0.25 * height]

    def _ancestors(self, body: int) -> list[int]:
        parent = int(self.model.body_parentid[body])
        return [parent, *self._ancestors(parent)] if parent else []

    def _named_foot(self, name: str) -> int:
        bodies = {self.body_name(body): body for body in self.bodies}
        geoms = {self.model.geom(geom).name: geom for geom in self.geoms_of(*self.bodies)}
        if name in bodies:
            return bodies[name]
        if name not in geoms:
            known = (other for other in {**bodies, **geoms} if other and not other.startswith(GENERATED))
            raise UnknownName("foot", name, "The robot", known)
        body = int(self.model.geom_bodyid[geoms[name]])
        first, earlier = self._soles.get(body, (name, ()))
        self._soles[body] = first, (*earlier, geoms[name])
        return body

    def _find_soles(self) -> None:
        """A shin that ends in a ball: only the ball is the foot, or a robot could walk on its knees."""
        bottoms = self.home.geom_xpos[:, 2] - self.shapes.reach(self.home.geom_xmat)
        tops = 2 * self.home.geom_xpos[:, 2] - bottoms
        height = self.home.xpos[self.root, 2] - self.floor
        taken = set(map(self.body_name, range(self.model.nbody)))
        for body in self.feet:
            geoms = np.array(self.geoms_of(body), int)
            if body in self._soles or not len(geoms) or tops[geoms].max() - self.floor < 0.3 * height:
                continue
            lowest = geoms[bottoms[geoms] < bottoms[geoms].min() + 0.02 * height]
            if len(lowest) < len(geoms):
                own = self.model.geom(lowest[0]).name
                usable = len(lowest) == 1 and own and own not in taken and not own.startswith(GENERATED)
                name = own if usable else f"{self.body_name(body)}_foot"
                self._soles[body] = name, tuple(map(int, lowest))

    def _divide(self) -> tuple[list[Piece], dict[str, str]]:
        self._find_soles()
        model, bodies = self.model, [*self.bodies, *self.objects]
        soles = {geom for _, geoms in self._soles.values() for geom in geoms}
        pieces = [
            Piece(self.body_name(b), "body", b, b, tuple(g for g in self.geoms_of(b) if g not in soles))
            for b in bodies
        ]
        pieces += [Piece(name, "geom", geoms[0], body, geoms) for body, (name, geoms) in self._soles.items()]
        taken, aliases = {piece.name for piece in pieces}, {}

        def wanted(name: str, body: int) -> bool:
            fresh = bool(name) and name not in taken and not name.startswith(GENERATED)
            return fresh and bool(body or TARGET_WORDS & set(words(name)))

        for geom, body in enumerate(map(int, model.geom_bodyid)):
            if geom not in soles and wanted(name := model.geom(geom).name, body):
                taken.add(name)
                if body and self.geoms_of(body) == [geom]:
                    aliases[name] = self.body_name(body)
                elif self.collides(geom) or TARGET_WORDS & set(words(name)):
                    pieces.append(Piece(name, "geom", geom, body, (geom,)))
        for site, body in enumerate(map(int, model.site_bodyid)):
            if wanted(name := model.site(site).name, body):
                pieces.append(Piece(name, "site", site, body, ()))
        return pieces, aliases

    def task_roles(self) -> dict[str, list[str]]:
        """Poles that swing freely; an arm's tip, and what lies about for it to reach or to push."""
        if self.freedoms:
            return {}
        own = [piece for piece in self.pieces if piece.body in self.bodies]
        others = [piece for piece in self.pieces if piece not in own]
        tips = [piece.name for word in TIP_WORDS for piece in own if [word] == words(piece.name)]
        tips += [piece.name for word in TIP_WORDS for piece in own if word in words(piece.name)]
        targets = [piece.name for piece in others if TARGET_WORDS & set(words(piece.name))]
        free = self.model.jnt_bodyid[self.model.jnt_type == JOINT.mjJNT_FREE.value]
        loads = [piece.name for piece in others if piece.body in free and piece.name not in targets]
        model, passive = self.model, [joint for joint in self.joints if joint not in self.driven]
        swinging = [j for j in passive if model.jnt_type[j] == JOINT.mjJNT_HINGE and not model.jnt_limited[j]]
        if not (poles := [self.body_name(model.jnt_bodyid[joint]) for joint in swinging]):
            tips.append(self.body_name(max(self.bodies, key=lambda body: len(self._ancestors(body)))))
        found = {"tip": tips, "target": targets, "load": loads}
        return {role: names[:1] for role, names in found.items()} | {"poles": poles}
