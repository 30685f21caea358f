"""`State` fields against a plain MjData and against mechanics."""

import mujoco
import numpy as np
import pytest
import torch

from p2p.envs.catalog import ENV_IDS
from p2p.envs.errors import UnknownName
from p2p.envs.readings import FIELDS
from tests.envs.helpers import flailing, idle, loaded, posed, robot, simulator, standing, state_of, turned

OBJECT = mujoco.mjtObj
KINDS = {"body": OBJECT.mjOBJ_BODY, "geom": OBJECT.mjOBJ_GEOM, "site": OBJECT.mjOBJ_SITE}


def plain(env_id, qpos, qvel):
    model = loaded(env_id).env.model
    data = mujoco.MjData(model)
    data.qpos, data.qvel = qpos, qvel
    mujoco.mj_forward(model, data)
    return model, data


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_poses_and_velocities_are_current_not_a_substep_old(env_id):
    ep, anatomy = flailing(env_id).episode(1), loaded(env_id).anatomy
    model, data = plain(env_id, ep.arrays["qpos"][9], ep.arrays["qvel"][9])

    def velocity(kind, index):
        result = np.zeros(6)
        mujoco.mj_objectVelocity(model, data, kind, index, result, 0)
        return result

    mujoco.mj_subtreeVel(model, data)
    close(ep.time[9], 9 * ep.dt)
    close(ep.root_pos[9], data.xpos[anatomy.root])
    close([*ep.root_ang_vel[9], *ep.root_lin_vel[9]], velocity(OBJECT.mjOBJ_XBODY, anatomy.root))
    close(ep.com_pos[9], data.subtree_com[anatomy.root])
    close(ep.com_vel[9], data.subtree_linvel[anatomy.root])
    for column, piece in enumerate(anatomy.pieces):
        centres = {"body": data.xipos, "geom": data.geom_xpos, "site": data.site_xpos}[piece.kind]
        close(ep.pos(piece.name)[9], centres[piece.id])
        close(ep.vel(piece.name)[9], velocity(KINDS[piece.kind], piece.id)[3:])
        close(ep.part_quat[9, column], data.xquat[piece.body])
    for joint in ep.robot.joints:
        close(ep.joint(joint.name)[9], data.joint(joint.name).qpos[0])
        close(ep.joint_speed(joint.name)[9], data.joint(joint.name).qvel[0])


@pytest.mark.parametrize("env_id", ["Ant-v5", "HalfCheetah-v5", "Humanoid-v5", "Walker2d-v5"])
def test_clearance_is_the_distance_to_the_floor(env_id):
    ep = flailing(env_id).episode(0)
    model, data = plain(env_id, ep.arrays["qpos"][-1], ep.arrays["qvel"][-1])
    floor = model.geom("floor").id
    for piece in loaded(env_id).anatomy.pieces:
        gaps = [mujoco.mj_geomDistance(model, data, floor, geom, 10, None) for geom in piece.geoms]
        close(ep.clearance(piece.name)[-1], min(gaps))


@pytest.mark.parametrize(("env_id", "seconds"), [("Ant-v5", 3), ("HalfCheetah-v5", 3), ("Humanoid-v5", 5)])
def test_contact_forces_carry_the_weight_at_rest(env_id, seconds):
    sim = posed(env_id, standing(env_id)[0])
    idle(sim, round(seconds / sim.robot.dt))
    s = state_of(sim)
    model, data = plain(env_id, sim.read("qpos")[0], sim.read("qvel")[0])
    on_floor = [index for index, c in enumerate(data.contact) if model.geom("floor").id in c.geom]
    forces = np.zeros((len(on_floor), 6))
    for index, force in zip(on_floor, forces, strict=True):
        mujoco.mj_contactForce(model, data, index, force)
    # Sizes are summed, so the friction that holds splayed legs adds to the weight.
    friction = np.linalg.norm(forces[:, :3], axis=1).sum() / forces[:, 0].sum()
    assert float(s.force("whole_body")) == pytest.approx(sim.robot.mass * 9.81 * friction, rel=0.02)
    assert s.touching("feet")
    assert s.touching("non_feet") == (env_id == "Humanoid-v5")  # limp, it collapses


def test_self_contact_does_not_count():
    qpos, _ = standing("Humanoid-v5")
    qpos[2] += 2
    model = loaded("Humanoid-v5").env.model
    for side in ("left", "right"):
        qpos[model.joint(f"{side}_hip_x").qposadr] = 0.15  # crosses the legs
    assert np.abs(plain("Humanoid-v5", qpos, 0)[1].efc_force).max() > 0
    assert plain("Humanoid-v5", qpos, 0)[1].ncon
    s = state_of(posed("Humanoid-v5", qpos))
    assert not s.contact.any() and not s.contact_force.any()


def test_pushers_arm_feels_its_object():
    apart, _ = standing("Pusher-v5")
    apart[1] = 0.33  # lowers the wrist to just above the table
    model, data = plain("Pusher-v5", apart, 0)
    finger = next(g for g in np.flatnonzero(model.geom_bodyid == model.body("r_wrist_roll_link").id))
    x, y, _ = data.geom_xpos[finger] - data.body("object").xpos
    against = apart.copy()
    against[7:9] = y, x + 0.06
    s = state_of(posed("Pusher-v5", [apart, against]))
    assert s.touching("r_wrist_roll_link").tolist() == [False, True]
    assert s.touching("object")[1] and s.force("whole_body")[1] > 0


def test_tilt_is_the_lean_from_standing_whatever_the_heading():
    poses = [((0, 0, 1), 2.0), ((1, 0, 0), 0.4), ((0, 1, 0), -2.5)]
    s = state_of(posed("HumanoidStandup-v5", [turned("HumanoidStandup-v5", *pose) for pose in poses]))
    close(s.tilt("torso"), [0, 0.4, 2.5])


def test_actions_are_remembered_for_two_steps_and_forgotten_at_a_reset():
    sim = simulator("Hopper-v5", 2)
    sim.reset(np.arange(2))
    sim.step(np.full((2, 3), 0.25))
    sim.step(np.full((2, 3), -0.5))
    sim.reset(np.array([1]), clock=1.5)
    s = state_of(sim)
    assert (s.action[:, 0].tolist(), s.prev_action[:, 0].tolist()) == ([-0.5, 0], [0.25, 0])
    close(s.time, [2 * s.dt, 1.5])


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_every_robot_has_every_field_in_its_documented_shape(env_id):
    described, arrays = robot(env_id), flailing(env_id).arrays
    sizes = {"parts": len(described.parts), "joints": len(described.joints), "3": 3, "4": 4}
    sizes["actions"] = len(described.actuators)
    for name, meaning in FIELDS.items():
        axes = meaning[2 : meaning.index(")")].replace(",", " ").split()
        assert arrays[name].shape[2:] == tuple(sizes[axis] for axis in axes), name
        assert arrays[name].dtype == (bool if name in ("contact", "grazed") else np.float32), name
        assert np.isfinite(arrays[name]).all(), name


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda s: s.pos("foot"), "Unknown part 'foot'. HalfCheetah-v5 has: .*bfoot.*feet"),
        (lambda s: s.pos(["bfoot"]), "Unknown part .*bfoot"),
        (lambda s: s.touching(), "Unknown part .*bfoot"),
        (lambda s: s.joint("knee"), "Unknown joint 'knee'.*bthigh"),
        (lambda s: s.torso_height, "Unknown field 'torso_height'.*root_pos.*touching"),
    ],
)
def test_a_wrong_name_lists_the_right_ones(read, message):
    with pytest.raises(UnknownName, match=message):
        read(state_of(simulator("HalfCheetah-v5")))


def test_writing_to_a_state_is_noticed_and_never_reaches_the_simulator():
    sim = posed("HalfCheetah-v5", standing("HalfCheetah-v5")[0])
    s, before = state_of(sim), {name: sim.read(name) for name in (*FIELDS, "sim_state")}
    with pytest.raises(AttributeError, match="read-only"):
        s.pitch = torch.zeros(1)
    s.joint("bfoot").add_(1), s.pos("torso").add_(1)
    assert s.modified_fields() == []
    for name in FIELDS:
        getattr(s, name)[:] = 7
    assert sorted(s.modified_fields()) == sorted(FIELDS)
    for name, values in before.items():
        np.testing.assert_array_equal(sim.read(name), values)
