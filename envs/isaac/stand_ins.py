"""Writes an asset root for work without NVIDIA's cloud: `python -m p2p.envs.isaac.stand_ins FOLDER`.

The robots are public models, and the cabinet is made of boxes. Each is put where Isaac Lab's tasks look.
They are not NVIDIA's assets, and each file says so, which carries through to the description and the videos.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

import newton_usd_schemas  # noqa: F401 - USD reads schemas once, before its first stage
from pxr import Usd, UsdGeom, UsdPhysics, UsdShade

MARK = "p2p_stand_in"
COLOUR = (0.9, 0.45, 0.1)
GROUND = "Isaac/IsaacLab/Environments/Grid/default_ground_plane_checker_v1/default_ground_plane.usda"
MODELS, CONVERTER = "example-robot-data", "urdf-usd-converter"


@dataclass(frozen=True)
class Example:
    """A USD file that Newton ships."""

    file: str
    prim: str

    def stage(self) -> Any:
        stage = blank("robot")
        robot = stage.GetDefaultPrim()
        robot.GetReferences().AddReference(str(files("newton") / "examples/assets" / self.file), self.prim)
        robot.SetCustomDataByKey(MARK, f"Newton's example {self.file}")
        for instance in [prim for prim in stage.Traverse() if prim.IsInstance()]:
            instance.SetInstanceable(False)  # or its shapes could not be coloured
        for shape in filter(UsdGeom.Gprim, stage.Traverse()):
            UsdGeom.Gprim(shape).CreateDisplayColorAttr([COLOUR])
        return stage


@dataclass(frozen=True)
class Urdf:
    """A file of `example-robot-data`, or else of this folder. See `urdf_to_usd.convert`."""

    file: str
    merged: str = ""
    fixed: bool = False
    nested: bool = False
    armature: float = 0.01

    def stage(self) -> Any:
        from p2p.envs.isaac.urdf_to_usd import convert

        share = Path(str(distribution(MODELS).locate_file("cmeel.prefix/share")))
        options = {name: value for name, value in vars(self).items() if name != "file"}
        own = Path(__file__).parent / self.file
        stage = convert(own if own.exists() else share / MODELS / "robots" / self.file, share, **options)
        source = "p2p" if own.exists() else MODELS
        stage.GetDefaultPrim().SetCustomDataByKey(MARK, f"{own.name} of {source}")
        return stage


STAND_INS: dict[str, Example | Urdf] = {
    "IsaacLab/Robots/Classic/Cartpole/cartpole.usd": Example("cartpole_single_pendulum.usda", "/cartpole"),
    "Robots/IsaacSim/Ant/ant_instanceable.usd": Example("ant.usda", "/ant"),
    "IsaacLab/Robots/FrankaEmika/franka_panda.usda": Urdf(
        "panda_description/urdf/panda.urdf", ".*_(link8|tcp)", fixed=True, nested=True, armature=0.1
    ),
    "IsaacLab/Robots/UniversalRobots/UR10/ur10_instanceable.usd": Urdf(
        "ur_description/urdf/ur10_robot.urdf", "base|tool0", fixed=True, armature=0.1
    ),
    "IsaacLab/Robots/Unitree/Go2/go2.usd": Urdf("go2_description/urdf/go2.urdf", "(?!.*_foot).*"),
    "IsaacLab/Robots/Unitree/A1/a1.usd": Urdf("a1_description/urdf/a1.urdf", "imu_link|.*_shoulder"),
    "Props/Sektion_Cabinet/sektion_cabinet_instanceable.usd": Urdf("cabinet.urdf", fixed=True),
}
"""By their paths under `Isaac/`."""


def write(root: Path) -> list[str]:
    """Returns the robots that were left out, because what converts them is not installed."""
    ground = blank("World")
    plane = UsdGeom.Plane.Define(ground, "/World/CollisionPlane")
    plane.CreateAxisAttr("Z")
    UsdPhysics.CollisionAPI.Apply(plane.GetPrim())
    UsdShade.Shader.Define(ground, "/World/Looks/theGrid/Shader")  # some tasks tint it
    save(ground, root / GROUND)
    left_out = []
    for place, model in STAND_INS.items():
        try:
            save(model.stage(), root / "Isaac" / place)
        except ModuleNotFoundError:
            left_out.append(model.file)
    return left_out


def blank(name: str) -> Any:
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, f"/{name}").GetPrim())
    return stage


def save(stage: Any, path: Path) -> None:
    """Flattened, so that the folder can be copied to another machine."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        stage.Flatten(addSourceFileComment=False).Export(str(draft := Path(folder, path.name)))
        data = draft.read_bytes()
    if not path.exists() or path.read_bytes() != data:  # a newer file has its tasks prepared again
        path.write_bytes(data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    if missing := write(parser.parse_args().folder):
        pip = f"{sys.executable} -m pip install"
        print(f"Left out {', '.join(missing)}. For them: {pip} {CONVERTER}; {pip} --no-deps {MODELS}")
