"""The anatomy of an arbitrary model, which may have visual meshes, unnamed geoms and feet that are geoms."""

from collections.abc import Sequence
from functools import cached_property

import mujoco
import numpy as np

from p2p.envs.errors import UnknownName
from p2p.envs.mjcf.scene import carrying_joints, driven_joints, floor_height, words
from p2p.envs.mjcf.setup import FORMAT_VERSION, Keyframe, restore
from p2p.envs.mujoco.anatomy import Anatomy, ModelPart
from p2p.envs.mujoco.terrain import Terrain

GENERATED = "p2p_"
TIP_WORDS = ("tcp", "tip", "fingertip", "pinch", "grasp", "gripper", "attachment", "ee", "finger", "hand")
TARGET_WORDS = {"target", "goal"}


def name_unnamed(spec: mujoco.MjSpec) -> None:
    """Parts, joints and actions are addressed by name."""
    for kind, elements in (
        ("body", spec.bodies),
        ("actuator", spec.actuators),
        (f"{GENERATED}geom", spec.geoms),
        ("joint", spec.joints),
    ):
        taken = {element.name for element in elements}
        for index, element in enumerate(elements):
            name = f"{kind}_{index}"
            while name in taken:
                name += "_"
            element.name = element.name or name


class MjcfAnatomy(Anatomy):
    def __init__(
        self,
        model: mujoco.MjModel,
        root: str,
        home: Keyframe,
        feet: Sequence[str] | None,
        terrain: Sequence[str],
        format_version: int = FORMAT_VERSION,
    ) -> None:
        """`feet` are bodies or geoms, and are inferred if None. The rest are as in `Setup`."""
        self._root_name, self.named_feet, self._format_version = root, feet, format_version
        self.terrain = tuple(model.geom(name).id for name in terrain)
        self._pose = mujoco.MjData(model)
        restore(self._pose, home)
        mujoco.mj_forward(model, self._pose)
        self._soles: dict[int, tuple[int, ...]] = {}
        """For a leg's last body, the geoms of a foot that is only a part of it."""
        super().__init__(model, tuple(self._pose.xquat[model.body(root).id]))

    def standing_height(self) -> float:
        if not self.terrain:
            return super().standing_height()
        soles = [self._bottom(self.home, foot) for foot in self.feet]  # on a slope they are not level
        return float(self.home.xpos[self.root, 2] - np.mean(soles))

    def _find_centres(self) -> np.ndarray:
        return self.model.body_ipos if self._format_version == 1 else super()._find_centres()

    def _find_driven(self) -> list[int]:
        return [joint for actuator in range(self.model.nu) for joint in driven_joints(self.model, actuator)]

    def _find_root(self) -> int:
        return int(self.model.body(self._root_name).id)

    def _find_roots(self) -> list[int]:
        """Beside a fixed base, whatever else has motors is a robot too."""
        moved = self.model.body_rootid[self.model.jnt_bodyid[self.driven]].tolist()
        return (
            [self.root] if self.carrying or not self._has_things else list(dict.fromkeys([self.root, *moved]))
        )

    def _find_things(self) -> list[str]:
        return super()._find_things() if self._has_things else []

    @property
    def _has_things(self) -> bool:
        return self._format_version > 3

    def _frame(self) -> np.ndarray:
        """Many an arm collides only with its hand."""
        own = self.model.body_rootid == self.root
        return self.home.xanchor[own[self.model.jnt_bodyid] & self._has_things & (not self.carrying)]

    def _find_carrying(self) -> list[int]:
        return carrying_joints(self.model, self.root)

    def _find_floor(self) -> float:
        if self.terrain:  # the level of its lowest point, if it rests there and does not swim
            return self._bottom(self._pose, *self.bodies) - max(self._clearance(*self.bodies), 0.0)
        return 0.0 if self.carrying else floor_height(self.model, self._pose) or 0.0

    def _clearance(self, *bodies: int) -> float:
        """Of the terrain, in the home pose."""
        terrain, home = self._terrain, self._pose
        terrain.place(home.xpos[None], home.xquat[None])
        geoms = self.geoms_of(*bodies)
        return (
            float(terrain.clearance(geoms, home.geom_xpos[None], home.geom_xmat[None]).min())
            if geoms
            else 0.0
        )

    @cached_property
    def _terrain(self) -> Terrain:
        return Terrain(self.model, self.shapes, self.terrain, 1)

    def _axis(self, joint: int) -> np.ndarray:
        return self._pose.xaxis[joint]

    def _stand(self, carrying: list[int]) -> mujoco.MjData:
        return self._pose

    def geoms_of(self, *bodies: int) -> list[int]:
        """What is only for show does not count, unless a body has nothing else."""
        each = [super(MjcfAnatomy, self).geoms_of(body) for body in bodies]
        return [geom for geoms in each for geom in [*filter(self.collides, geoms)] or geoms]

    def body_name(self, body: int) -> str:
        return self.model.body(body).name

    def foot_name(self, body: int) -> str:
        if body not in self._soles:
            return self.body_name(body)
        first, *more = (self.model.geom(geom).name for geom in self._soles[body])
        return f"{self.body_name(body)}_foot" if more or first.startswith(GENERATED) else first

    def _find_feet(self) -> list[int]:
        if self.named_feet is None:
            self.named_feet = [name for body in self._low_ends() for name in self._inferred_foot(body)]
        return list(dict.fromkeys(map(self._named_foot, self.named_feet)))

    def _low_ends(self) -> list[int]:
        solid = [body for body in self.bodies if any(map(self.collides, self.geoms_of(body)))]
        inner = {ancestor for body in solid for ancestor in self._ancestors(body)}
        height = self.home.xpos[self.root, 2] - self.floor
        ends = [body for body in solid if body not in inner and body != self.root]
        gaps = [self._bottom(self.home, body) - self.floor for body in ends]
        if self.terrain:  # a foot may be up a slope or a step
            gaps = [min(gap, self._clearance(body)) for body, gap in zip(ends, gaps, strict=True)]
        return [body for body, gap in zip(ends, gaps, strict=True) if gap < 0.25 * height]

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
        self._soles[body] = (*self._soles.get(body, ()), geoms[name])
        return body

    def _inferred_foot(self, body: int) -> list[str]:
        """Of a shin that ends in a ball, only the ball is the foot, or a robot could walk on its knees."""
        geoms, height = np.array(self.geoms_of(body)), self.home.xpos[self.root, 2] - self.floor
        bottoms = (self.home.geom_xpos[:, 2] - self.shapes.reach(self.home.geom_xmat))[geoms]
        floor = bottoms.min() if self.terrain else self.floor
        tall = (2 * self.home.geom_xpos[geoms, 2] - bottoms).max() - floor > 0.3 * height
        lowest = geoms[bottoms < bottoms.min() + 0.02 * height]
        names = [self.model.geom(geom).name for geom in lowest]
        distinct = not set(names) & set(map(self.body_name, self.bodies))
        return names if tall and distinct and len(lowest) < len(geoms) else [self.body_name(body)]

    def _divide(self) -> tuple[list[ModelPart], dict[str, str]]:
        model, bodies = self.model, [*self.bodies, *self.objects]
        soles = {geom for geoms in self._soles.values() for geom in geoms}
        pieces = [
            ModelPart(self.body_name(b), "body", b, b, tuple(g for g in self.geoms_of(b) if g not in soles))
            for b in bodies
        ]
        pieces += [
            ModelPart(self.foot_name(b), "geom", geoms[0], b, geoms) for b, geoms in self._soles.items()
        ]
        taken, aliases = {piece.name for piece in pieces}, {}

        def wanted(name: str, body: int) -> bool:
            fresh = bool(name) and name not in taken and not name.startswith(GENERATED)
            return fresh and bool(body in bodies or TARGET_WORDS & set(words(name)))

        for geom, body in enumerate(map(int, model.geom_bodyid)):
            if geom not in soles and wanted(name := model.geom(geom).name, body):
                taken.add(name)
                if body and self.geoms_of(body) == [geom]:
                    aliases[name] = self.body_name(body)
                elif self.collides(geom) or TARGET_WORDS & set(words(name)):
                    pieces.append(ModelPart(name, "geom", geom, body, (geom,)))
        for site, body in enumerate(map(int, model.site_bodyid)):
            if wanted(name := model.site(site).name, body):
                pieces.append(ModelPart(name, "site", site, body, ()))
        return pieces, aliases
