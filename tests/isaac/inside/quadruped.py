"""Writes the tests' asset root: the usual stand-ins, and one of capsules for the velocity tasks' Unitrees."""

import sys
from pathlib import Path

from pxr import Gf, UsdGeom, UsdPhysics

from p2p.envs.isaac import stand_ins

PLACE = "Isaac/IsaacLab/Robots/Unitree/Go2/go2.usd"
THIGH = CALF = 0.21


def quadruped():
    """It has the body and joint names that the task asks for, and roughly a Go2's size. It is no Go2."""
    stage, places = stand_ins.blank("robot"), {}
    stage.GetDefaultPrim().SetCustomDataByKey(stand_ins.MARK, "a quadruped made of capsules")

    def body(name, place, mass, radius, reach=(0, 0, 0)):
        places[name], xform = Gf.Vec3f(*place), UsdGeom.Xform.Define(stage, f"/robot/{name}")
        xform.AddTranslateOp().Set(Gf.Vec3d(*place))
        UsdPhysics.RigidBodyAPI.Apply(xform.GetPrim())
        UsdPhysics.MassAPI.Apply(xform.GetPrim()).CreateMassAttr(mass)
        shape = (UsdGeom.Capsule if any(reach) else UsdGeom.Sphere).Define(stage, f"/robot/{name}/shape")
        shape.CreateRadiusAttr(radius)
        if any(reach):
            shape.CreateHeightAttr(max(map(abs, reach)))
            shape.CreateAxisAttr("X" if reach[0] else "Z")
            shape.AddTranslateOp().Set(Gf.Vec3d(0, 0, reach[2] / 2))
        UsdPhysics.CollisionAPI.Apply(shape.GetPrim())
        return xform.GetPrim()

    def join(parent, child, axis=None, degrees=()):
        kind = UsdPhysics.RevoluteJoint if axis else UsdPhysics.FixedJoint
        joint = kind.Define(stage, f"/robot/joints/{child}_joint")
        joint.CreateBody0Rel().AddTarget(f"/robot/{parent}")
        joint.CreateBody1Rel().AddTarget(f"/robot/{child}")
        joint.CreateLocalPos0Attr(places[child] - places[parent])
        if axis:
            joint.CreateAxisAttr(axis)
            joint.CreateLowerLimitAttr(degrees[0])
            joint.CreateUpperLimitAttr(degrees[1])
            UsdPhysics.DriveAPI.Apply(joint.GetPrim(), "angular")

    UsdPhysics.ArticulationRootAPI.Apply(body("base", (0, 0, 0), 7.0, 0.06, (0.28, 0, 0)))
    for leg in ("FL", "FR", "RL", "RR"):
        x, side = 0.19 if leg[0] == "F" else -0.19, 1 if leg[1] == "L" else -1
        body(f"{leg}_hip", (x, 0.05 * side, 0), 0.7, 0.04)
        body(f"{leg}_thigh", (x, 0.14 * side, 0), 1.1, 0.02, (0, 0, -0.8 * THIGH))
        body(f"{leg}_calf", (x, 0.14 * side, -THIGH), 0.2, 0.012, (0, 0, -0.7 * CALF))
        body(f"{leg}_foot", (x, 0.14 * side, -THIGH - CALF), 0.05, 0.022)
        join("base", f"{leg}_hip", "X", (-55, 55))
        join(f"{leg}_hip", f"{leg}_thigh", "Y", (-85, 195))
        join(f"{leg}_thigh", f"{leg}_calf", "Y", (-155, -50))
        join(f"{leg}_calf", f"{leg}_foot")
    return stage


if __name__ == "__main__":
    stand_ins.write(Path(sys.argv[1]))
    stand_ins.save(quadruped(), Path(sys.argv[1], PLACE))
