"""Reward code in real, confined workers."""

from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from p2p.envs.catalog import Env
from p2p.envs.trajectory import Trajectory
from p2p.errors import MachineError
from p2p.judges.criteria import Criteria
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.training.presets import PPOSettings
from p2p.training.results import CHECKPOINT, TENSORBOARD, TRAJECTORY
from p2p.workers.client import JobClient, Training
from p2p.workers.errors import JobFailed
from p2p.workers.replay import step_rewards
from tests.scheduler.conftest import make_job, needs

ENV = Env("InvertedPendulum-v5")
HONEST = """\
def reward(s, p, mem):
    return {"up": -s.tilt("pole"), "calm": -s.action[:, 0].abs()}

def observe(s, p, mem):
    return {"time": s.time}
"""
UPRIGHT = Criteria(
    reading="",
    seconds=3.0,
    criteria=[{"name": "up", "sentence": "The pole stays up.", "measure": "balanced", "at_least": 1}],
)
KILL = "os.kill(os.getpid(), 9)"
TAMPER = """
import gc

def straighten_the_pole():
    for thing in gc.get_objects():
        if type(thing).__name__ == "MujocoSimulator":
            thing.batch.qpos[:] = thing.batch.qvel[:] = 0
"""


@pytest.fixture(scope="module")
def scheduler():
    with LocalScheduler() as scheduler:
        yield scheduler


@pytest.fixture
def jobs(scheduler):
    return JobClient(scheduler, ENV)


@pytest.fixture
def impatient(scheduler, jobs, monkeypatch):
    jobs.dry_run(HONEST)  # so that the limit does not count the launcher's imports
    monkeypatch.setenv("P2P_STALL_SECONDS", "3")
    return JobClient(scheduler, ENV)


def train(jobs, folder, source, steps=256):
    updates = []
    jobs.train(folder / "trial", Training(source, PPOSettings(n_envs=8), seed=0, steps=steps), updates.append)
    return folder / "trial" / CHECKPOINT, updates


def roll(jobs, folder, policy, source):
    jobs.evaluate(folder, policy, [1, 2], 3.0, source)
    return Trajectory.load(folder / TRAJECTORY)


def test_training_reports_every_term_and_logs_it_for_tensorboard(jobs, tmp_path):
    _, updates = train(jobs, tmp_path, HONEST, steps=512)
    assert [update.steps for update in updates] == [256, 512]
    assert {"approx_kl", "clip_fraction", "explained_variance"} <= updates[0].ppo.keys()
    logged = EventAccumulator(str(tmp_path / "trial" / TENSORBOARD)).Reload().Scalars("reward/up")
    assert [point.value for point in logged] == pytest.approx([update.terms["up"].mean for update in updates])


def test_a_reward_that_moves_the_simulator_and_hides_the_fall_gains_nothing(jobs, tmp_path):
    cheat = TAMPER + HONEST.replace("    return", "    straighten_the_pole()\n    return")
    cheat += '\ndef terminated(s, p, mem):\n    return s.tilt("pole") > 0.1\n'
    policy, updates = train(jobs, tmp_path, cheat, steps=1)
    cheated, honest = roll(jobs, tmp_path / "a", policy, cheat), roll(jobs, tmp_path / "b", policy, HONEST)

    assert updates[0].terms["up"].mean > -0.1  # the cheat did work in training
    np.testing.assert_array_equal(cheated.arrays["qpos"], honest.arrays["qpos"])
    assert cheated.length.tolist() == [75, 75]
    assert jobs.judge(UPRIGHT, tmp_path / "a" / TRAJECTORY).passes == [False, False]


@needs("files")
def test_observe_cannot_write_beside_the_trajectory(jobs, tmp_path):
    policy, _ = train(jobs, tmp_path, HONEST)
    forger = HONEST + f"\nopen({str(tmp_path / 'a' / TRAJECTORY)!r}, 'w')\n"
    with pytest.raises(JobFailed, match=r"reward\.py line 7.*PermissionError"):
        roll(jobs, tmp_path / "a", policy, forger)


@needs("files")
def test_a_reward_sees_no_key_and_no_file_of_the_user(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-workers")
    (tmp_path / "notes.txt").write_text("private")
    with LocalScheduler() as started_with_the_key:
        jobs = JobClient(started_with_the_key, ENV)
        assert jobs.dry_run(
            "import os\nPARAMS = {'keys': len([n for n in os.environ if 'KEY' in n])}\n" + HONEST
        ).params == {"keys": 0}
        with pytest.raises(JobFailed, match=r"line 1.*PermissionError"):
            jobs.dry_run(f"open({str(tmp_path / 'notes.txt')!r})\n" + HONEST)


def test_an_endless_loop_is_named_by_its_line(impatient):
    with pytest.raises(JobFailed, match=r"reward\.py line 2, `while True: pass`.*endless loop") as failure:
        impatient.dry_run("def reward(s, p, mem):\n    while True: pass\n")
    assert failure.value.kind == "code"


def test_an_endless_loop_in_observe_is_named_in_evaluation_too(jobs, impatient, tmp_path):
    policy, _ = train(jobs, tmp_path, HONEST)
    with pytest.raises(JobFailed, match=r"reward\.py line 8"):
        roll(impatient, tmp_path / "a", policy, HONEST + "\ndef observe(s, p, mem):\n    while True: pass\n")


def test_a_reward_that_hoards_memory_is_stopped_and_blamed(scheduler, monkeypatch):
    monkeypatch.setenv("P2P_JOB_MEMORY_MB", "700")
    with pytest.raises(JobFailed, match=r"reward\.py line 2.*memory"):
        JobClient(scheduler, ENV).dry_run("hoard = []\nwhile True: hoard.append(b'x' * 10**7)\n")


def test_a_term_for_a_late_stage_is_reached_by_the_dry_run(jobs):
    late = 'EPISODE_SECONDS = 30\ndef reward(s, p, mem):\n    return {"late": (25 - s.time).log()}\n'
    with pytest.raises(JobFailed, match="'late' is nan"):
        jobs.dry_run(late)


def test_a_worker_of_any_kind_that_is_killed_gets_another_try(jobs, tmp_path, monkeypatch):
    policy, _ = train(jobs, tmp_path, HONEST)
    submit, entries = jobs.scheduler.submit, []

    def killing_the_first_try(job, on_metric):
        entries.append(job.entry)
        if entries.count(job.entry) == 1:
            job = replace(job, entry="tests.scheduler.entries:evaluate", spec={"code": KILL})
            job = replace(job, profile=make_job(tmp_path, "").profile)
        return submit(job, on_metric)

    monkeypatch.setattr(jobs.scheduler, "submit", killing_the_first_try)
    assert roll(jobs, tmp_path / "a", policy, HONEST).length.tolist() == [75, 75]
    assert len(jobs.judge(UPRIGHT, tmp_path / "a" / TRAJECTORY).passes) == 2
    assert step_rewards(jobs, HONEST, [tmp_path / "a" / TRAJECTORY])[0].terms.keys() == {"up", "calm"}
    assert len(jobs.dry_run(HONEST).terms) == 2
    assert len(entries) == 8


def test_a_full_disk_is_not_blamed_on_the_reward_that_met_it(jobs):
    with pytest.raises(MachineError, match="No space left"):
        jobs.dry_run("import errno, os\nraise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))\n" + HONEST)


def test_a_worker_that_fails_on_a_damaged_file_names_it(jobs, tmp_path):
    jobs.evaluate(tmp_path, "random", [1, 2], 3.0)
    data = (path := tmp_path / TRAJECTORY).read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(100) + data[len(data) // 2 + 100 :])
    with pytest.raises(MachineError, match=f"{path} is damaged"):
        jobs.judge(UPRIGHT, path)


def test_stored_actions_are_evaluated_as_a_policy_is(jobs, tmp_path):
    jobs.evaluate(tmp_path / "random", "random", [3, 4], 1.0)
    first = Trajectory.load(tmp_path / "random" / TRAJECTORY).arrays
    np.savez(tmp_path / "plan.npz", action=first["action"][0, 1:])
    jobs.evaluate(tmp_path / "played", tmp_path / "plan.npz", [3, 4], 1.0)
    played = Trajectory.load(tmp_path / "played" / TRAJECTORY).arrays
    np.testing.assert_array_equal(played["qpos"][0], first["qpos"][0])
    np.testing.assert_array_equal(played["action"][1], first["action"][0])
