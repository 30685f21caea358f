"""What is read off a person's model, and what their TOML file overrides."""

from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

import p2p
from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.envs.mujoco.shapes import Shapes, thin_meshes
from p2p.envs.robot import DOUBT
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.words import describe
from tests.mjcf.models import FEET, MOTOR, write_dog, write_model

GYMNASIUM = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


def at_rest(env, seconds=0.6):
    sim = env.open(1)
    return roll_out(sim, do_nothing(sim.robot), [0], seconds).episode(0)


@pytest.mark.parametrize(("quarters", "floor"), [(0, None), (1, 0.0), (2, -0.4), (3, 0.1)])
def test_it_stands_on_the_floor_facing_forward_however_it_was_drawn(tmp_path, quarters, floor):
    env = Env.named(str(write_dog(tmp_path, quarters * np.pi / 2, floor))).keep(tmp_path)
    ep = at_rest(env)
    robot = ep.robot
    assert (robot.id, robot.feet, robot.roles["torso"]) == ("dog/scene.xml", tuple(FEET), ("trunk",))
    assert (robot.roles["front_feet"], robot.roles["left_feet"]) == (("FL", "FR"), ("FL", "RL"))
    assert robot.standing_height == pytest.approx(0.3 * np.cos(0.6) + 0.025, abs=1e-3)
    assert ep.root_pos[-1, 2] == pytest.approx(robot.standing_height, abs=0.02)
    assert np.abs([ep.roll[-1], ep.pitch[-1], ep.yaw[-1]]).max() < 0.1
    assert ep.pos("FL")[-1, :2] - ep.root_pos[-1, :2] == pytest.approx(FEET["FL"], abs=0.03)
    assert ep.force("feet")[-1] == pytest.approx(robot.mass * 9.81, rel=0.15)
    assert not ep.touched("non_feet").any()
    assert f"the model's {['+x', '+y', '-x', '-y'][quarters]} (from the names" in describe(robot)
    assert ("A floor was added." in robot.notes) == (floor is None)


def test_an_action_of_zero_holds_a_servo_at_home_and_one_moves_it_by_the_scale(tmp_path):
    env = Env.named(str(write_dog(tmp_path, toml="action_scale = {FL_knee = 0.2}")))
    sim = env.open(1)
    hip, knee = sim.robot.actuators[:2]
    assert (hip.kind, hip.offset, hip.scale, knee.offset, knee.scale) == pytest.approx(
        ("position", 0.6, 0.5, -1.2, 0.2)
    )
    sim.reset(np.arange(1))
    sim.step(np.eye(8)[:1] - np.eye(8)[1:2])
    assert sim.batch.ctrl[0, :3] == pytest.approx([1.1, -1.4, 0.6])
    assert "FL_knee [-1, 1]: position = -1.2 + 0.2 * action" in describe(sim.robot)


@pytest.mark.parametrize(
    ("actuator", "most"),
    [
        (MOTOR, 12),
        ('<motor joint="{joint}" gear="4" forcerange="-2 2"/>', 8),
        ('<motor joint="{joint}"/>', None),
    ],
)
def test_a_motor_spans_its_limits(tmp_path, actuator, most):
    first = Env.named(str(write_dog(tmp_path, actuator=actuator))).describe().actuators[0]
    assert (first.joint, first.kind, first.offset, first.low, first.high) == ("FL_hip", "torque", 0, -1, 1)
    assert first.gear == most if most else 2 < first.gear < 20


@pytest.mark.parametrize(
    ("file", "env_id"),
    [
        ("half_cheetah", "HalfCheetah-v5"),
        ("humanoid", "Humanoid-v5"),
        ("inverted_pendulum", "InvertedPendulum-v5"),
    ],
)
def test_a_gymnasium_model_file_is_read_as_its_environment_is(file, env_id):
    own, known = Env.named(str(GYMNASIUM / f"{file}.xml")).describe(), Env(env_id).describe()
    assert (own.feet, own.freedoms, own.joints) == (known.feet, known.freedoms, known.joints)
    assert (own.standing_height, own.mass) == pytest.approx((known.standing_height, known.mass), abs=2e-3)


def test_the_toml_file_overrides_what_was_inferred(tmp_path):
    toml = """forward = "-y"\nfeet = ["FL_shin", "RR"]\nstep_seconds = 0.01\nepisode_seconds = 4
        [roles]\nhead = "trunk"\n[home.joints]\nFL_hip = 0.7\n[start]\nkeyframes = "lying"\n"""
    env = Env.named(str(write_dog(tmp_path, toml=toml)))
    robot = env.describe()
    assert (robot.feet, robot.dt, robot.episode_seconds) == (("FL_shin", "RR"), 0.01, 4)
    assert (robot.roles["head"], robot.joints[0].home, robot.starts_upright) == (("trunk",), 0.7, False)
    assert robot.parts[robot.index("FL_thigh")[0]].home[0] == pytest.approx(-0.1)  # its left is now behind
    assert at_rest(env, 0.1).tilt("torso")[0] == pytest.approx(np.pi, abs=0.01)


def test_a_toml_file_from_windows_in_any_letter_case_reads_the_same(tmp_path):
    clean = 'forward = "+y"\n[randomise]\npush = 1.0\n'
    saved = '\ufeffForward = "Y"\r\n\r\n[Randomize]\r\nPUSH = 1\r\n'
    a, b = (Env.named(str(write_dog(tmp_path / str(n), toml=text))) for n, text in enumerate((clean, saved)))
    assert a.describe() == b.describe()


def test_randomisation_acts_in_training_only_and_follows_the_seed(tmp_path):
    toml = "[randomise]\nmass = [0.5, 2]\nfriction = [0.2, 0.4]\npush = 3\npush_every = 0.1\n"
    env = Env.named(str(write_dog(tmp_path, toml=toml)))
    sims = [env.open(16, seed=3, training=training) for training in (True, True, False)]
    varied, again, plain = (roll_out(sim, do_nothing(sim.robot), range(16), 0.3).arrays for sim in sims)
    assert np.array_equal(varied["qpos"], again["qpos"])
    assert np.abs(plain["com_vel"][..., :2]).max() < 0.3 < 1 < np.abs(varied["com_vel"][..., :2]).max()
    masses = sims[0].batch.expand("body_subtreemass")[:, 1] / sims[0].robot.mass
    assert 0.5 <= masses.min() < 0.9 < 1.5 < masses.max() <= 2
    assert sims[0].batch.expand("geom_friction")[..., 0].max() <= 0.4


def test_quick_physics_takes_the_same_time_in_fewer_substeps(tmp_path):
    env = Env.named(str(write_dog(tmp_path)))
    quick = env.open(1, quick=True)
    ep, true = roll_out(quick, do_nothing(quick.robot), [0], 0.6).episode(0), at_rest(env)
    assert quick.batch.model.opt.timestep == pytest.approx(0.005)
    assert ep.time == pytest.approx(true.time)
    assert ep.root_pos[-1] == pytest.approx(true.root_pos[-1], abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actuator": ""}, "has no actuators"),
        ({"actuator": '<motor joint="elbow"/>'}, "MuJoCo cannot load .*elbow"),
        ({"actuator": '<pid joint="{joint}" kp="9"/>'}, "does not take exactly one control"),
        ({"actuator": '<dcmotor joint="{joint}" motorconst="1" resistance="1"/>'}, "Give it a ctrlrange"),
        ({"actuator": "<motor"}, "MuJoCo cannot load .*scene.xml"),
        ({"toml": "feet = ['paw']"}, "scene.toml: Unknown foot 'paw'. The robot has: trunk, FL_thigh"),
        ({"toml": "root = 'FL_shin'"}, "Unknown top-level body 'FL_shin'. The model has: trunk"),
        ({"toml": "foot = ['FL']"}, "unknown key 'foot'. Known here: root, feet"),
        ({"toml": "forward = 'up'"}, r"forward: Input should be '\+x'"),
        ({"toml": "[home]\nkeyframe = 'sit'"}, "Unknown keyframe 'sit'. The model has: lying, home"),
        ({"toml": "home.joints.FL_hip = 45"}, "FL_hip at 45, outside -1 to 2"),
        ({"toml": "randomise.mass = [2, 1]"}, "randomise: mass: give the least and the most"),
        ({"toml": "roles.tip = 'nose'"}, "Unknown part 'nose'"),
        ({"toml": "roles.torso = []"}, "roles.torso is empty"),
        ({"toml": "action_scale.tail = 1"}, "Unknown actuator 'tail'"),
        ({"toml": "feet = FL"}, "not valid TOML.*line 1"),
        ({"toml": "feet = " + "[" * 5000 + "]" * 5000}, "scene.toml is nested too deeply"),
        ({"toml": "roles = " + "{a = " * 5000 + "1" + "}" * 5000}, "scene.toml is nested too deeply"),
        ({"toml": "roles" + ".a" * 3000 + " = 1"}, "scene.toml"),
        ({"toml": "step_seconds = " + "9" * 5000}, "scene.toml is not valid TOML"),
        ({"toml": "root = 'é'".encode("utf-16")}, "Save it as UTF-8"),
    ],
)
def test_a_bad_model_or_toml_file_gets_its_cause(tmp_path, options, message):
    with pytest.raises(EnvError, match=message):
        Env.named(str(write_dog(tmp_path, **options))).describe()


@pytest.mark.parametrize("name", ["scene.mjcf", "dog.mjcf", "SCENE.XML"])
def test_a_model_file_with_another_ending_finds_its_includes_and_meshes(tmp_path, name):
    scene = write_dog(tmp_path)
    env = Env.named(str(scene.rename(scene.with_name(name)))).keep(tmp_path)
    assert env.describe().feet == tuple(FEET)
    with pytest.raises(EnvError, match=r"ends in \.mjz"):
        Env.named(str(env.files[0].rename(tmp_path / "ROBOT.MJZ"))).describe()


def test_an_unnamed_element_is_not_given_a_name_that_the_file_uses(tmp_path):
    text = """<worldbody><body pos="0 0 0.4"><freejoint/><geom type="box" size="0.1 0.1 0.05"/>
      <body name="body_1"><joint name="joint_0" axis="0 1 0" range="-45 45"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03"/></body>
    </body></worldbody><actuator><motor joint="joint_0" ctrlrange="-1 1"/></actuator>"""
    robot = Env.named(str(write_model(tmp_path, text))).describe()
    assert [(joint.name, joint.moves) for joint in robot.joints] == [("joint_0", "body_1")]


@pytest.mark.parametrize("lost", ["meshes/shell.obj", "dog.xml", "scene.xml"])
def test_a_missing_file_is_named(tmp_path, lost):
    scene = write_dog(tmp_path)
    (scene.parent / lost).unlink()
    with pytest.raises(EnvError, match=Path(lost).name):
        Env.named(str(scene)).describe()


@pytest.fixture
def ball():
    spec = mujoco.MjSpec()
    spec.add_mesh(name="ball", scale=(1, 0.5, 0.25)).make_sphere(4)
    spec.worldbody.add_body().add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="ball")
    return spec.compile()


def test_a_meshs_lowest_point_is_found_at_any_angle(ball):
    turns = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 3, 3)))[0]
    true = -(ball.mesh_vert @ turns[:, 2].T).min(0)
    assert Shapes(ball).reach(turns.reshape(50, 1, 9))[:, 0] == pytest.approx(true, abs=0.04)


def test_a_thinned_mesh_has_fewer_faces_and_nearly_its_volume(ball):
    def volume():
        return np.linalg.det(ball.mesh_vert[ball.mesh_face[: ball.mesh_facenum[0]]]).sum() / 6

    faces, before = int(ball.mesh_facenum[0]), volume()
    thin_meshes(ball, 0.15)
    assert ball.mesh_facenum[0] < faces / 5
    assert volume() == pytest.approx(before, rel=0.12)


@pytest.mark.parametrize(
    "name", ["scene.TOML", "Scene.toml", "scene.toml.txt", "scene.xml.toml", "scene.toml.toml", "scene .toml"]
)
def test_the_toml_file_is_found_as_people_name_it_and_two_are_refused(tmp_path, name):
    scene = write_dog(tmp_path)
    scene.with_name(name).write_text("episode_seconds = 4")
    scene.with_name("scene.toml.bak").write_text("episode_seconds = 5")
    assert Env.named(str(scene)).describe().episode_seconds == 4
    scene.with_name("scene.toml~").write_text("episode_seconds = 6")
    scene.with_name("scene.xml.toml.txt").write_text("episode_seconds = 7")
    with pytest.raises(EnvError, match="Keep one"):
        Env.named(str(scene)).describe()


def test_a_link_to_a_toml_file_that_is_gone_is_not_taken_for_no_file(tmp_path):
    scene = write_dog(tmp_path)
    scene.with_suffix(".toml").symlink_to(tmp_path / "moved.toml")
    with pytest.raises(EnvError, match=r"scene\.toml must be a file"):
        Env.named(str(scene)).describe()


def doubts(file):
    return [note for note in Env.named(str(file)).describe().notes if note.startswith(DOUBT)]


@pytest.mark.parametrize(("x", "doubted"), [(0.0, True), (0.4, False)])
def test_a_target_inside_the_base_is_doubted(tmp_path, x, doubted):
    text = f"""<worldbody><body name="base"><geom type="box" size="0.1 0.1 0.1"/>
      <body name="arm" pos="0 0 0.2"><joint name="j" range="-90 90"/><geom size="0.02" pos="0.4 0 0"/></body>
    </body><body name="target" mocap="true" pos="{x} 0 0"><geom size="0.01" contype="0" conaffinity="0"/>
    </body></worldbody><actuator><position joint="j" kp="5"/></actuator>"""
    assert ["target is inside base" in note for note in doubts(write_model(tmp_path, text))] == [
        True
    ] * doubted


def test_a_floating_robot_with_no_feet_is_doubted(tmp_path):
    text = """<worldbody><body name="base"><freejoint/><geom type="box" size="0.1 0.1 0.1"/>
      <body name="mast" pos="0 0 0.4"><joint name="j" range="-90 90"/><geom size="0.02"/></body>
    </body></worldbody><actuator><position joint="j" kp="5"/></actuator>"""
    [note] = doubts(write_model(tmp_path, text))
    assert "no feet were found" in note
    assert not doubts(write_dog(tmp_path))


def test_a_menagerie_robot_is_found_by_a_short_name_in_a_clone(tmp_path, monkeypatch):
    write_dog(tmp_path).parent.rename(tmp_path / "unitree_go2")
    monkeypatch.setenv("MENAGERIE_ROOT", str(tmp_path))
    robot = p2p.robot("Menagerie:Go2")
    assert (robot.id, robot.feet) == ("unitree_go2/scene.xml", tuple(FEET))
    with pytest.raises(p2p.InputError, match="unitree_go1, unitree_go2"):
        p2p.robot("menagerie:unitree_go")
