"""Probes and fixes on real trials, in this process, against the benchmark's faults."""

from dataclasses import asdict

import numpy as np
import pytest

from p2p.benchmarks.triage import faults
from p2p.benchmarks.triage.runs import TASKS
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.reward_templates.declared import conditions_of
from p2p.scheduler.job import Profile
from p2p.scheduler.sandbox.context import Heartbeat, JobContext
from p2p.training.presets import PPOSettings
from p2p.training.results import Fix
from p2p.triage_agent import job as probe
from p2p.triage_agent.probes import CAUSES, PROBES
from p2p.triage_agent.probes.registry import APPLY_FIX, FixContext, after
from p2p.triage_agent.records import ProbeInput, ProbeResult
from p2p.workers.client import Training
from p2p.workers.train import assemble
from tests.mjcf.models import JOYSTICK, write_dog
from tests.training.controlled import EVERYTHING, HOLDING, sketch_of

PPO = PPOSettings(n_envs=8, n_steps=16, batch_size=32, n_epochs=2)
RUN = TASKS["cheetah"].reward
PENDULUM = "InvertedPendulum-v5"
BALANCE = """\
def reward(s, p, mem):
    return {"speed": s.joint_speed("slider"), "upright": 1.0, "effort": -0.1 * s.action[:, 0] ** 2}

def terminated(s, p, mem):
    return s.tilt("pole") > 0.5
"""
# These show only once a trial has trained; test_sessions.py has the like.
NEED_TRAINING = (faults.nan_observation, faults.flipped_term)


@pytest.fixture
def measure(tmp_path, monkeypatch):
    monkeypatch.setattr("p2p.triage_agent.job.PLAY_STEPS", 30)

    def run(names, env=PENDULUM, reward=BALANCE, ppo=PPO, mends=(), plugin=None, seed=0, guide=None, **brief):
        monkeypatch.setenv("P2P_WORKER_PLUGINS", f"{plugin.__module__}:{plugin.__name__}" if plugin else "")
        spec = Training(reward, ppo, seed=seed, mends=mends, apply_fix=APPLY_FIX, guide=guide).spec() | {
            "env": asdict(Env.named(env) if isinstance(env, str) else env)
        }
        spec |= {"probes": names, "brief": ProbeInput(preset=PPO, **brief).model_dump()}
        return [
            ProbeResult(**r)
            for r in probe.main(JobContext(tmp_path, spec, Profile(), Heartbeat()))["readings"]
        ]

    return run


@pytest.fixture
def confirm_and_fix(measure):
    """The cause's probe must confirm it, and be normal once its fix is made."""

    def run(cause, reward=BALANCE, ppo=PPO, **rest):
        names = [next(name for name, p in PROBES.items() if CAUSES[cause] in p.causes)]
        [reading] = measure(names, reward=reward, ppo=ppo, **rest)
        assert reading.cause == cause, reading.finding
        if fix := CAUSES[cause].fix:
            change = fix.plan(FixContext(reading, ppo, PPO, reward))
            mends = [Fix(correction=fix.name, value=change.value)] if change.value else []
            fixed = {"reward": change.reward or reward, "ppo": ppo.changed(change.ppo), "mends": mends}
            [later] = measure(names, **fixed, **rest)
            assert later.status == "normal", later.finding
        return reading

    return run


@pytest.mark.parametrize(("env", "reward"), [("HalfCheetah-v5", RUN), (PENDULUM, None)], ids=["own", "stock"])
def test_no_probe_is_abnormal_on_a_healthy_trial(measure, env, reward):
    readings = measure(list(PROBES), env, reward)
    assert [(r.probe, r.cause) for r in readings] == [(name, None) for name in PROBES]
    assert sum(r.measured for r in readings) >= len(PROBES) - 3


@pytest.mark.parametrize(
    "fault", [f for f in faults.TRUTH if f not in NEED_TRAINING], ids=lambda f: f.__name__
)
def test_a_hidden_fault_is_confirmed_and_its_fix_clears_it(confirm_and_fix, fault):
    where = {"env": "HalfCheetah-v5", "reward": RUN} if fault in (faults.ice, faults.weak_actions) else {}
    confirm_and_fix(faults.TRUTH[fault], plugin=fault, **where)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"learning_rate": 0}, "steps_too_small"),
        ({"max_grad_norm": 1e-12}, "steps_too_small"),
        ({"learning_rate": 0.5}, "steps_too_large"),
        ({"gamma": 0}, "wrong_discount"),
        ({"vf_coef": 0}, "critic_frozen"),
        ({"log_std_init": 2}, "too_much_noise"),
        ({"log_std_init": -8}, "too_little_noise"),
    ],
    ids=str,
)
def test_a_bad_setting_is_confirmed_and_put_back(confirm_and_fix, setting, cause):
    confirm_and_fix(cause, ppo=PPO.changed(setting))


@pytest.mark.parametrize(
    ("terms", "cause", "term"),
    [
        ('{"one": 1.0}', "reward_is_flat", "one"),
        ('{"effort": s.action[:, 0] ** 2}', "term_sign_flipped", "effort"),
        ('{"go": s.joint("slider"), "bonus": 1e4}', "term_drowns_others", "bonus"),
    ],
)
def test_a_mistake_in_a_reward_is_named_by_its_term(confirm_and_fix, terms, cause, term):
    assert confirm_and_fix(cause, f"def reward(s, p, mem):\n    return {terms}\n").term == term


def test_a_term_named_forward_that_pays_for_going_backward_is_flipped(confirm_and_fix):
    source = 'def reward(s, p, mem):\n    return {"forward": -s.root_lin_vel[:, 0]}\n'
    assert confirm_and_fix("term_sign_flipped", source, env="HalfCheetah-v5").term == "forward"


def test_a_large_goal_beside_a_tiny_cost_drowns_nothing(measure):
    source = BALANCE.replace('"upright": 1.0, ', "").replace("0.1", "1e-5")
    assert measure(["term_scales"], reward=source)[0].status == "normal"


def test_a_crash_is_run_into_again_and_its_term_named(confirm_and_fix, measure):
    source = 'def reward(s, p, mem):\n    return {"root": s.joint("slider").sqrt()}\n'
    assert confirm_and_fix("reward_not_finite", source, fault="code").term == "root"
    assert measure(["gradients"], reward=source, fault="code")[0].status == "not measured"


def reverse_advantages(trial):
    def reverse(buffer):
        buffer.advantages *= -1
        return buffer

    after(trial.ppo, "collect", reverse)


def weaken_gravity(trial):
    trial.env.sim.batch.expand("opt.gravity")[:] *= 0.2


def shuffle_rewards(trial):
    after(trial.env, "step", lambda step: step._replace(reward=step.reward.flip(0)))


def shuffle_observations(trial):
    after(trial.env, "step", lambda step: step._replace(observation=step.observation.flip(1)))


def shuffle_actions(trial):
    send = trial.env.step
    trial.env.step = lambda actions: send(actions.flip(0))


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (reverse_advantages, "wrong_advantages"),
        (weaken_gravity, "wrong_dynamics"),
        (shuffle_rewards, "reward_lost"),
        (shuffle_observations, "observations_garbled"),
        (shuffle_actions, "actions_garbled"),
    ],
)
def test_broken_wiring_is_confirmed(confirm_and_fix, plugin, cause):
    confirm_and_fix(cause, plugin=plugin)


STAND = "def reward(s, p, mem):\n    return {'upright': -s.tilt('torso')}\n"
RANDOMISED = "[randomise]\nmass = [0.5, 2]\nfriction = [0.3, 1.2]\npush = 2\npush_every = 0.1\n"
PHYSICS = ["action_path", "observation_path", "time_step", "friction", "free_motion"]


@pytest.mark.parametrize("toml", [None, RANDOMISED, "home.joints.FL_knee = -0.2"])
def test_a_healthy_robot_on_servos_is_found_healthy(measure, tmp_path, toml):
    readings = measure(PHYSICS, str(write_dog(tmp_path, toml=toml)), STAND, seed=7)
    assert [(r.probe, r.status) for r in readings] == [(name, "normal") for name in PHYSICS]


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (faults.ice, "wrong_friction"),
        (weaken_gravity, "wrong_dynamics"),
        (faults.weak_actions, "wrong_action_scale"),
    ],
)
def test_its_real_faults_are_still_confirmed_and_fixed(confirm_and_fix, tmp_path, plugin, cause):
    confirm_and_fix(cause, STAND, env=str(write_dog(tmp_path, toml=RANDOMISED)), plugin=plugin, seed=7)


def test_a_fix_of_the_physics_keeps_the_randomisation(tmp_path):
    env = asdict(Env.named(str(write_dog(tmp_path, toml=RANDOMISED))))

    def drawn(*fixes):
        mends = [Fix(correction=name, value=1) for name in fixes]
        spec = Training(STAND, PPO, seed=7, mends=mends, apply_fix=APPLY_FIX).spec() | {"env": env}
        batch = assemble(JobContext(tmp_path, spec, Profile(), Heartbeat()), PPO).env.sim.batch
        return np.stack([batch.expand("geom_friction")[:, 0, 0], batch.expand("body_mass")[:, 1]])

    assert drawn().std(1).min() > 0.1
    assert np.array_equal(drawn("restore_friction", "restore_dynamics"), drawn())


def test_every_cause_has_a_probe_and_a_way_forward():
    assert {cause.name for p in PROBES.values() for cause in p.causes} == set(CAUSES)
    assert all(cause.fix or cause.advice for cause in CAUSES.values())


@pytest.mark.parametrize("source", [HOLDING, EVERYTHING], ids=["pd", "sketch, stages and curriculum"])
def test_no_probe_faults_a_healthy_trial_with_a_controller(measure, source, tmp_path):
    guide = None
    if source == EVERYTHING:
        sketch_of(source).save(guide := tmp_path / "guide.npz")
    readings = measure(list(PROBES), "Hopper-v5", source, guide=guide)
    assert [reading.finding for reading in readings if reading.cause] == []
    assert {"action_path", "episode_length", "free_motion"} < {r.probe for r in readings if r.measured}


def test_no_probe_faults_a_healthy_deployable_trial_on_terrain(measure, tmp_path):
    conditions = conditions_of(
        JOYSTICK, Conditions(deployable=True, terrain="rough", randomise={"delay": 0.05})
    )
    env = Env.named(str(write_dog(tmp_path))).under(conditions).keep(tmp_path)
    readings = measure(list(PROBES), env, JOYSTICK, PPO.changed({"smoothness": 0.5}))
    assert [reading.finding for reading in readings if reading.cause] == []
    assert {*PHYSICS} < {r.probe for r in readings if r.measured}


def weak_motors(trainer):
    faults._scale_actions(trainer, 0.2)


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (weak_motors, "wrong_action_scale"),
        (faults.swapped_legs, "actions_garbled"),
    ],
)
def test_a_fault_behind_a_controller_is_found_and_fixed(confirm_and_fix, plugin, cause):
    confirm_and_fix(cause, HOLDING, env="Hopper-v5", plugin=plugin)
