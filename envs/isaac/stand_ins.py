"""Writes an asset root for work without a network: `python -m p2p.envs.isaac.stand_ins FOLDER`.

The robots are the examples that Newton ships, put at the paths where Isaac Lab's tasks look. They are not
NVIDIA's assets, and each file says so, which carries through to the description and the videos.
"""

import sys
from importlib.resources import files
from pathlib import Path
from typing import Any

from pxr import Usd, UsdGeom, UsdPhysics

MARK = "p2p_stand_in"
COLOUR = (0.9, 0.45, 0.1)
GROUND = "Isaac/IsaacLab/Environments/Grid/default_ground_plane_checker_v1/default_ground_plane.usda"
ROBOTS = {
    "Isaac/IsaacLab/Robots/Classic/Cartpole/cartpole.usd": ("cartpole_single_pendulum.usda", "/cartpole"),
    "Isaac/Robots/IsaacSim/Ant/ant_instanceable.usd": ("ant.usda", "/ant"),
}


def write(root: Path) -> None:
    ground = blank("World")
    plane = UsdGeom.Plane.Define(ground, "/World/CollisionPlane")
    plane.CreateAxisAttr("Z")
    UsdPhysics.CollisionAPI.Apply(plane.GetPrim())
    save(ground, root / GROUND)
    for place, (example, prim) in ROBOTS.items():
        stage = blank("robot")
        stage.GetDefaultPrim().GetReferences().AddReference(
            str(files("newton") / "examples/assets" / example), prim
        )
        stage.GetDefaultPrim().SetCustomDataByKey(MARK, f"Newton's example {example}")
        for instance in [prim for prim in stage.Traverse() if prim.IsInstance()]:
            instance.SetInstanceable(False)  # or its shapes could not be coloured
        for shape in filter(UsdGeom.Gprim, stage.Traverse()):
            UsdGeom.Gprim(shape).CreateDisplayColorAttr([COLOUR])
        save(stage, root / place)


def blank(name: str) -> Any:
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, f"/{name}").GetPrim())
    return stage


def save(stage: Any, path: Path) -> None:
    """Flattened, so that the folder can be copied to another machine."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = stage.Flatten(addSourceFileComment=False).ExportToString()
    if not path.exists() or path.read_bytes() != text.encode():  # a newer file has its tasks prepared again
        path.write_text(text)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
