"""Reads a URDF file as a MuJoCo model: finds and converts its meshes, and mends what MuJoCo would refuse."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from p2p.envs.errors import EnvError
from p2p.envs.mjcf.anatomy import TIP_WORDS
from p2p.envs.mjcf.scene import words

NAMED_SHAPES = {"foot", "toe", "sole", "head", "hand"}
"""A link with one of these words in its name stays a part, though it is fixed to another."""
MOMENTS = ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")
LEAST_MASS, LEAST_RADIUS = 1e-3, 1e-3
"""In kg and m, for a link that moves."""
MOST_LINKS, MOST_MESH_MB, MOST_NAMED = 1000, 200, 6
VISUAL, HIDDEN = 2, 3
"""Geom groups."""
EXPAND = "Expand it with `xacro {0} > {1}.urdf`, from ROS or from `pip install xacro`, and give that file."


def is_urdf(file: Path) -> bool:
    return file.suffix.lower() in (".urdf", ".xacro")


def read_urdf(file: Path) -> tuple[mujoco.MjSpec, Element, list[str]]:
    """The model, its XML and notes on what was changed. The model's one top body has a free joint."""
    robot, notes = _parse(file), list[str]()
    _drop_missing_visuals(robot, file, notes)
    _mend_inertias(robot, notes)
    _name_shapes(robot)
    meshes = _alias_meshes(robot, file)
    for unused in [*robot.findall("mujoco"), *robot.findall("gazebo"), *robot.findall("transmission")]:
        robot.remove(unused)
    weighed = robot.find("link/inertial") is not None
    notes += ["It gives no masses, so its shapes weigh as much as water."] * (not weighed)
    options = {
        "discardvisual": "false",
        "fusestatic": "true",
        "inertiafromgeom": "false" if weighed else "true",
    }
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", options)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"))
    spec.assets = {alias: _as_obj(path) for alias, path in meshes.items()}
    for mesh in spec.meshes:
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # one made for show may enclose nothing
    return _with_links_fused(spec, file), robot, notes


def _parse(file: Path) -> Element:
    expand = EXPAND.format(file.name, file.name.partition(".")[0])
    try:
        robot = ElementTree.fromstring(file.read_bytes().strip())
    except ElementTree.ParseError as error:
        raise EnvError(
            f"{file} is not valid XML: {error}. {expand * ('xacro' in file.name)}".strip()
        ) from error
    for element in robot.iter():
        if "xacro" in element.tag or any("${" in text or "$(" in text for text in element.attrib.values()):
            raise EnvError(f"{file} is a xacro template, and not yet a robot. {expand}")
    if robot.tag != "robot" or not 0 < len(robot.findall("link")) <= MOST_LINKS:
        raise EnvError(
            f"{file} is not a URDF robot: that is a <robot> with 1 to {MOST_LINKS} <link> elements."
        )
    return robot


def listed(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)


def _places(name: str, file: Path) -> Iterator[Path]:
    """Where a mesh may be, the likeliest first."""
    scheme, _, rest = unquote(name.strip()).replace("\\", "/").rpartition("://")
    folders = file.absolute().parents
    if scheme not in ("package", "model"):
        yield from (folder / rest for folder in folders[:2])
        return
    workspaces = [Path(p) for p in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if p]
    installs = [Path(p, "share") for p in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if p]
    yield from (folder / rest for folder in (*folders, *workspaces, *installs))
    # The package's own folder may have been renamed, as a download's is.
    yield from (folder / rest.partition("/")[2] for folder in (*folders[:3], *workspaces))


def _find_mesh(mesh: Element, file: Path) -> Path | None:
    return next(filter(os.path.isfile, _places(mesh.get("filename", ""), file)), None)


def _drop_missing_visuals(robot: Element, file: Path, notes: list[str]) -> None:
    missing = []
    for link in robot.findall("link"):
        for visual in link.findall("visual"):
            if (mesh := visual.find("geometry/mesh")) is not None and not _find_mesh(mesh, file):
                link.remove(visual)
                missing.append(mesh.get("filename", "").rpartition("/")[2])
    if missing:
        notes.append(
            f"These meshes are only for show and were not found: {listed([*dict.fromkeys(missing)])}."
        )


def _alias_meshes(robot: Element, file: Path) -> dict[str, Path]:
    """MuJoCo knows a mesh by its file's last name, which `visual/hip.dae` and `collision/hip.stl` share."""
    aliases: dict[Path, str] = {}
    for mesh in robot.findall("link/*/geometry/mesh"):
        if not (path := _find_mesh(mesh, file)):
            raise EnvError(
                f"The mesh {mesh.get('filename')!r} of {file} was not found. Keep the URDF file inside its "
                "package's folder, or add the folder that holds the package to ROS_PACKAGE_PATH."
            )
        mesh.set("filename", aliases.setdefault(path, f"mesh_{len(aliases)}.obj"))
    if sum(path.stat().st_size for path in aliases) > MOST_MESH_MB * 1e6:
        raise EnvError(f"The meshes of {file} are over the limit of {MOST_MESH_MB} MB. Simplify them.")
    return {alias: path for path, alias in aliases.items()}


def _as_obj(path: Path) -> bytes:
    """In metres. MuJoCo reads neither Collada nor STL as text, which most of ROS's meshes are."""
    import trimesh

    try:
        scene = trimesh.load_scene(path, skip_materials=True)
        mesh = scene.to_mesh().apply_scale(trimesh.units.unit_conversion(scene.units or "meters", "meters"))
        if not len(mesh.faces):
            raise ValueError("it has no faces")
    except Exception as error:  # each format's reader has errors of its own
        raise EnvError(
            f"The mesh {path} cannot be read: {error}. Save it as STL, OBJ, DAE or GLB."
        ) from error
    bare = trimesh.Trimesh(mesh.vertices, mesh.faces)
    return trimesh.exchange.obj.export_obj(bare, include_normals=False, digits=6).encode()


def _mend_inertias(robot: Element, notes: list[str]) -> None:
    mended = []
    for link in robot.findall("link"):
        mass, inertia = link.find("inertial/mass"), link.find("inertial/inertia")
        if mass is None or inertia is None or not (kg := float(mass.get("value", 0))) > 0:
            for inertial in link.findall("inertial"):
                link.remove(inertial)
            continue
        xx, xy, xz, yy, yz, zz = (float(inertia.get(name, 0)) for name in MOMENTS)
        stated, axes = np.linalg.eigh([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
        moments = np.maximum(stated, kg * LEAST_RADIUS**2)
        # No body's largest moment exceeds the sum of the other two.
        moments[:2] += max(1.001 * moments[2] - moments[:2].sum(), 0) / 2
        if not np.allclose(moments, stated, rtol=0.01, atol=0):
            mended.append(link.get("name", ""))
        matrix = axes @ np.diag(moments) @ axes.T
        inertia.attrib = dict(zip(MOMENTS, map(str, matrix[np.triu_indices(3)].tolist()), strict=True))
    if mended:
        notes.append(
            f"No real body has the inertia of {listed(mended)}, so the nearest that one could have is used."
        )


def _name_shapes(robot: Element) -> None:
    """A fixed link is about to become part of its parent. A foot's shape keeps the link's name."""
    fixed = {child.get("link") for child in robot.findall("joint[@type='fixed']/child")}
    for link in robot.findall("link"):
        shapes, name = link.findall("collision"), link.get("name", "")
        for shape in (*shapes, *link.findall("visual")):
            shape.attrib.pop("name", None)  # MuJoCo needs them to differ, and URDF does not
        if shapes and name in fixed and NAMED_SHAPES & set(words(name)):
            next((s for s in shapes if s.find("geometry/sphere") is not None), shapes[0]).set("name", name)


def _with_links_fused(spec: mujoco.MjSpec, file: Path) -> mujoco.MjSpec:
    """Each rigid piece becomes one body. URDF has a link for every camera, cover and frame."""
    if len(tops := spec.worldbody.bodies) != 1:
        raise EnvError(
            f"{file} must be one tree of links, but {len(tops)} are at its top. Join them by joints."
        )
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in tops[0].joints):
        if tops[0].joints:
            raise EnvError(
                f"In {file}, a link moves on `world` itself. Put a base link between, on a fixed joint."
            )
        tops[0].add_freejoint()  # or it would be fused with the world
    for body in spec.bodies[2:]:
        if not (body.joints or body.geoms or body.bodies) and set(TIP_WORDS) & set(words(body.name)):
            body.add_site(name=body.name, group=HIDDEN)
    shown = [geom for geom in spec.geoms if not (geom.contype or geom.conaffinity)]
    bodies = {geom.parent.name for geom in shown}
    for geom in spec.geoms:
        is_visual = not (geom.contype or geom.conaffinity)
        geom.group = (
            HIDDEN
            if not is_visual and (geom.parent.name in bodies or len(bodies) > len(spec.joints))
            else VISUAL
        )
    spec.compiler.boundmass, spec.compiler.boundinertia = LEAST_MASS, LEAST_MASS * LEAST_RADIUS**2
    spec.compile()
    spec.compiler.fusestatic = False
    return spec
