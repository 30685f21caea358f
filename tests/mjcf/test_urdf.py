"""Robots from URDF files, as labs have them."""

import codecs

import numpy as np
import pytest
import trimesh

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.envs.rollout import do_nothing, roll_out

BALL = '<sphere radius="0.03"/>'
LIMIT = '<limit lower="{}" upper="{}" effort="{}" velocity="10"/>'
FEET = {"FL": (0.2, 0.1), "FR": (0.2, -0.1), "RL": (-0.2, 0.1), "RR": (-0.2, -0.1)}


def link(name, shape=BALL, mass=1.0, moments=(0.01, 0.01, 0.01), more=""):
    inertia = '<inertia ixx="{}" iyy="{}" izz="{}" ixy="0" ixz="0" iyz="0"/>'.format(*moments)
    collision = f"<collision><geometry>{shape}</geometry></collision>"
    return f'<link name="{name}"><inertial><mass value="{mass}"/>{inertia}</inertial>{collision}{more}</link>'


def joint(parent, child, xyz="0 0 0.2", kind="revolute", more=LIMIT.format(-1, 1, 5)):  # noqa: B008
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    place = f'<origin xyz="{xyz}"/><axis xyz="0 1 0"/>'
    return f'<joint name="{child}_joint" type="{kind}">{ends}{place}{more}</joint>'


def arm(**last):
    return link("base") + link("arm", **last) + joint("base", "arm")


def dog():
    text = link("trunk", '<box size="0.4 0.2 0.08"/>', 6, (0.03, 0.09, 0.1))
    for name, (x, y) in FEET.items():
        text += "".join(
            link(f"{name}_{part}", mass=0.3, moments=[1e-3] * 3) for part in ("thigh", "calf", "foot")
        )
        text += joint("trunk", f"{name}_thigh", f"{x} {y} 0", more=LIMIT.format(-2, 2, 40))
        text += joint(f"{name}_thigh", f"{name}_calf", "0 0 -0.2", more=LIMIT.format(-2.6, -0.5, 40))
        text += joint(f"{name}_calf", f"{name}_foot", "0 0 -0.2", "fixed", more="")
    return text


def write(folder, body, toml=None, name="robot.urdf"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f'<?xml version="1.0"?>\n<robot name="r">\n{body}\n</robot>')
    if toml:
        (folder / "robot.toml").write_text(toml)
    return folder / name


def load(*args, **kwargs):
    return Env.named(str(write(*args, **kwargs)))


def notes(env):
    return " ".join(env.describe().notes)


def held(env, action):
    """The joints' angles after a second of one action."""
    episodes = roll_out(env.open(1), lambda *_: np.array([[action]]), [0], 1.0)
    return episodes.episode(0).joint_pos[-1]


def test_two_links_are_a_fixed_arm_with_one_action_as_strong_as_its_limit(tmp_path):
    env = load(tmp_path, arm())
    robot, model = env.describe(), env.load_model().appearance().compile()
    assert (robot.freedoms, robot.feet, len(robot.actuators)) == ((), (), 1)
    assert model.jnt_actfrcrange.tolist() == [[-5, 5]]
    assert held(env, 0.5) == pytest.approx([0.5], abs=0.02)


def test_legs_make_it_float_and_it_stands_on_bent_ones(tmp_path):
    env = load(tmp_path / "dog", dog()).keep(tmp_path)
    sim = env.open(1)
    ep = roll_out(sim, do_nothing(sim.robot), [0], 2.0).episode(0)
    assert ep.robot.feet == tuple(f"{name}_foot" for name in FEET)
    assert (len(ep.robot.actuators), ep.robot.mass) == (8, pytest.approx(6 + 12 * 0.3))
    assert 0.28 < ep.root_pos[-1, 2] < 0.36
    assert ep.force("feet")[-1] == pytest.approx(ep.robot.mass * 9.81, rel=0.1)
    assert not ep.touched("non_feet").any()
    assert "Check this" not in notes(env)


@pytest.mark.parametrize(
    ("body", "toml", "floats"),
    [
        (dog(), 'base = "Fixed"', False),
        (arm(), 'base = "floating"', True),
        ('<link name="world"/>' + dog() + joint("world", "trunk", kind="fixed", more=""), None, False),
        ('<link name="world"/>' + arm() + joint("world", "base", kind="floating", more=""), None, True),
    ],
    ids=["toml-fixed", "toml-floating", "bolted", "floating-joint"],
)
def test_a_stated_base_outranks_the_inferred_one(tmp_path, body, toml, floats):
    assert bool(load(tmp_path, body, toml).describe().freedoms) == floats


def test_a_mimic_joint_follows_and_has_no_action(tmp_path):
    mimic = LIMIT.format(-1, 1, 5) + '<mimic joint="arm_joint" multiplier="-0.5" offset="0.1"/>'
    env = load(tmp_path, arm() + link("finger") + joint("arm", "finger", more=mimic))
    lead, follower = held(env, 0.6)
    assert lead > 0.5 and follower == pytest.approx(0.1 - 0.5 * lead, abs=0.02)


def test_gains_come_from_the_toml_file(tmp_path):
    model = (
        load(tmp_path, arm(), "stiffness = 30\ndamping = {arm_joint = 0.7}")
        .load_model()
        .appearance()
        .compile()
    )
    assert model.actuator_biasprm[0, 1:3] == pytest.approx([-30, -0.7])


@pytest.mark.parametrize("moments", [(0, 0, 0), (0.001, 0.001, 0.01), (-0.01, 0.01, 0.01)])
def test_an_impossible_inertia_is_mended_with_a_note(tmp_path, moments):
    env = load(tmp_path, arm(moments=moments))
    assert "inertia of arm" in notes(env)
    assert held(env, -0.5) == pytest.approx([-0.5], abs=0.02)


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "obj", "dae"])
@pytest.mark.parametrize("package", ["my_robot", "my_robot-main"])
def test_a_package_mesh_is_found_scaled_and_packed(tmp_path, kind, package):
    name = f"meshes/arm link.{kind[:3].upper()}"
    (file := tmp_path / package / name).parent.mkdir(parents=True)
    made = trimesh.creation.box((100, 200, 300)).export(file_type=kind)
    file.write_bytes(made.encode() if isinstance(made, str) else made)
    mesh = f'<mesh filename="package://my_robot/{name}" scale="0.001 0.001 0.001"/>'
    env = load(tmp_path / package / "urdf", arm(shape=mesh)).keep(tmp_path)
    file.unlink()
    model = env.load_model().appearance().compile()
    assert sorted(np.ptp(model.mesh_vert, axis=0)) == pytest.approx([0.1, 0.2, 0.3], abs=1e-4)


def test_a_missing_mesh_that_is_only_for_show_is_left_out(tmp_path):
    visual = '<visual><geometry><mesh filename="package://gone/cover.dae"/></geometry></visual>'
    assert "not found: cover.dae" in notes(load(tmp_path, arm(more=visual)))


@pytest.mark.parametrize("encode", [lambda t: codecs.BOM_UTF8 + t.encode(), lambda t: t.encode("utf-16")])
def test_a_file_from_windows_is_the_same_robot(tmp_path, encode):
    clean = load(tmp_path / "a", dog()).describe()
    file = write(tmp_path / "b", dog(), name="ROBOT.URDF")
    file.write_bytes(encode(file.read_text().replace("\n", "\r\n")))
    robot = Env.named(str(file)).describe()
    assert (robot.actuators, robot.feet, robot.mass) == (clean.actuators, clean.feet, clean.mass)


@pytest.mark.parametrize(
    ("body", "toml", "message"),
    [
        (arm(mass="${mass}"), None, "xacro robot.urdf > "),
        (arm() + "<link", None, "not valid XML"),
        ("", None, "not a URDF robot"),
        (arm(mass="heavy"), None, "heavy"),
        (arm(shape='<mesh filename="package://gone/arm.stl"/>'), None, "ROS_PACKAGE_PATH"),
        (arm(shape='<mesh filename="robot.urdf"/>'), None, "cannot be read"),
        (arm() + link("loose"), None, "one tree"),
        (arm() + link("f") + joint("arm", "f", more='<mimic joint="none"/>'), None, "none"),
        (arm(), "stiffness = {elbow = 3}", "arm_joint"),
    ],
    ids=["xacro", "cut", "empty", "word", "no-mesh", "bad-mesh", "two-trees", "mimic", "gain"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, body, toml, message):
    with pytest.raises(EnvError, match=message):
        load(tmp_path, body, toml).describe()


def test_servos_too_weak_to_stand_on_are_doubted(tmp_path):
    assert "sinks out of its home pose" in notes(load(tmp_path, dog(), "stiffness = 0.5"))
