"""Converts a URDF robot to USD with Newton's converter, in the form that Isaac Lab's tasks expect."""

import math
import re
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree as ET

import numpy as np
import trimesh
import usdex.core
from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics
from scipy.spatial.transform import RigidTransform, Rotation
from urdf_usd_converter import Converter

SATURATING_ERROR, DAMPING_SECONDS = 0.1, 0.1
"""A drive exerts its full effort this many rad or m from its target. Its damping is stiffness times time."""
ROUND = 1.3
"""A mesh counts as a ball if the ball around it has at most this many times the volume of the box."""
MOMENTS = {"ixx": (0, 0), "ixy": (0, 1), "ixz": (0, 2), "iyy": (1, 1), "iyz": (1, 2), "izz": (2, 2)}


def convert(urdf: Path, share: Path, *, fixed: bool, nested: bool, armature: float, merged: str) -> Any:
    """Returns a stage in memory. `share` holds the ROS packages that its meshes are named by.

    Links that match the pattern `merged` become part of their parents. Unless it is `nested`, all links are
    children of the default prim. `armature` is each joint's, in kg·m² or kg.
    """
    usdex.core.activateDiagnosticsDelegate()
    usdex.core.setDiagnosticsLevel(usdex.core.DiagnosticsLevel.eError)  # it reports every file that it saves
    robot = ET.parse(urdf).getroot()
    for mesh in robot.iter("mesh"):
        mesh.set("filename", str(urdf.parent / mesh.attrib["filename"].replace("package:/", str(share))))
    for collision in robot.findall("link/collision"):
        _to_primitive(collision)
    for joint in robot.findall("joint[@type='fixed']"):
        if re.fullmatch(merged, _end(joint, "child")):
            _merge(robot, joint)
    with tempfile.TemporaryDirectory() as folder:
        ET.ElementTree(robot).write(source := Path(folder, urdf.name))
        made = Converter(scene=False).convert(str(source), folder)
        layered = Usd.Stage.Open(made.path)
        for instance in [prim for prim in layered.Traverse() if prim.IsInstance()]:
            instance.SetInstanceable(False)  # flattened, they would be numbered differently on every run
        stage = Usd.Stage.Open(layered.Flatten(addSourceFileComment=False))
    if not fixed:
        stage.RemovePrim(stage.GetDefaultPrim().GetPath().AppendPath("Physics/root_joint"))
    if not nested:
        _unnest(stage)
    for prim in stage.Traverse():
        _add_drive(prim, armature)
    return stage


def _end(joint: Any, end: str) -> str:
    return str(joint.find(end).get("link"))


def _origin(element: Any) -> RigidTransform:
    origin = element.find("origin")
    xyz, rpy = (
        np.array(({} if origin is None else origin).get(key, "0 0 0").split(), float)
        for key in ("xyz", "rpy")
    )
    return RigidTransform.from_components(xyz, Rotation.from_euler("xyz", rpy))


def _place(element: Any, pose: RigidTransform) -> None:
    for old in element.findall("origin"):
        element.remove(old)
    rpy = pose.rotation.as_euler("xyz", suppress_warnings=True)
    ET.SubElement(element, "origin", xyz=_text(pose.translation), rpy=_text(rpy))


def _text(values: Any) -> str:
    return " ".join(f"{value:.9g}" for value in values)


def _to_primitive(collision: Any) -> None:
    """Tasks size the solver's buffers for primitives, and a mesh on the floor makes several contacts."""
    geometry = collision.find("geometry")
    if (source := geometry.find("mesh")) is None:
        return
    mesh = trimesh.load_mesh(source.get("filename"))
    mesh.apply_scale(np.array(source.get("scale", "1 1 1").split(), float))
    box, ball = mesh.bounding_box_oriented, mesh.bounding_sphere
    geometry.remove(source)
    if is_round := ball.volume < ROUND * box.volume:
        ET.SubElement(geometry, "sphere", radius=_text([ball.primitive.radius]))
    else:
        ET.SubElement(geometry, "box", size=_text(box.primitive.extents))
    within = RigidTransform.from_matrix(np.array((ball if is_round else box).primitive.transform))
    _place(collision, _origin(collision) * within)


def _merge(robot: Any, joint: Any) -> None:
    """The fixed joint's parent takes over the child's mass, shapes and joints."""
    parent, child = (robot.find(f"link[@name='{_end(joint, end)}']") for end in ("parent", "child"))
    onward = [other for other in robot.findall("joint") if _end(other, "parent") == child.get("name")]
    for element in (*child.findall("*"), *onward):
        _place(element, _origin(joint) * _origin(element))
    for other in onward:
        other.find("parent").set("link", parent.get("name"))
    parent.extend(child)
    robot.remove(joint)
    robot.remove(child)
    if len(inertials := parent.findall("inertial")) > 1:
        _add_up(*inertials)
        parent.remove(inertials[1])


def _add_up(first: Any, second: Any) -> None:
    """Two `inertial` elements of one link, into the first."""
    masses = [float(each.find("mass").get("value")) for each in (first, second)]
    poses = [_origin(first), _origin(second)]
    centre, total = np.average([pose.translation for pose in poses], 0, masses), np.zeros((3, 3))
    for each, mass, pose in zip((first, second), masses, poses, strict=True):
        own, turn, arm = np.zeros((3, 3)), pose.rotation.as_matrix(), pose.translation - centre
        for name, at in MOMENTS.items():
            own[at] = own[at[::-1]] = float(each.find("inertia").get(name))
        total += turn @ own @ turn.T + mass * (arm @ arm * np.eye(3) - np.outer(arm, arm))
    _place(first, RigidTransform.from_translation(centre))
    first.find("mass").set("value", _text([sum(masses)]))
    first.find("inertia").attrib = {name: _text([total[at]]) for name, at in MOMENTS.items()}


def _unnest(stage: Any) -> None:
    root = stage.GetDefaultPrim()
    links = [prim for prim in stage.Traverse() if prim.HasAPI(UsdPhysics.RigidBodyAPI)]
    order = [link.GetName() for link in links]
    for link in reversed(links):
        pose = UsdGeom.Xformable(link).ComputeLocalToWorldTransform(Usd.TimeCode.Default())
        usdex.core.setLocalTransform(link, pose.ExtractTranslation(), Gf.Quatf(pose.ExtractRotationQuat()))
        editor = Usd.NamespaceEditor(stage)  # it also retargets the joints
        editor.ReparentPrim(link, root)
        editor.ApplyEdits()
    root.SetChildrenReorder(order)


def _add_drive(joint: Any, armature: float) -> None:
    """A URDF states no gains, and some tasks take theirs from the asset."""
    if not (effort := joint.GetAttribute("urdf:limit:effort")):
        return
    turns = joint.IsA(UsdPhysics.RevoluteJoint)
    stiffness = effort.Get() / (math.degrees(SATURATING_ERROR) if turns else SATURATING_ERROR)
    drive = UsdPhysics.DriveAPI.Apply(joint, "angular" if turns else "linear")
    drive.CreateMaxForceAttr(effort.Get())
    drive.CreateStiffnessAttr(stiffness)
    drive.CreateDampingAttr(stiffness * DAMPING_SECONDS)
    joint.CreateAttribute("newton:armature", Sdf.ValueTypeNames.Float).Set(armature)
