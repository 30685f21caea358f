import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

from p2p.loop.steps import Step
from p2p.store.database import Store
from p2p.training.checkpoint import Checkpoint


def run_once(home, *killed):
    env = os.environ | {"P2P_HOME": str(home), "MUJOCO_GL": "disable"}
    command = [sys.executable, "-m", "tests.loop.killed", *killed]
    return subprocess.run(command, env=env, cwd=Path(__file__).parents[2], check=False).returncode


def result(home):
    with Store(home) as store:
        [summary] = store.summaries()
        trials = store.history(summary.id).trials
    weights = {
        id: Checkpoint.load(summary.folder / "trials" / id / "checkpoint.safetensors").arrays for id in trials
    }
    return (summary.status, summary.verdict, summary.env_steps), weights


def test_a_kill_in_each_kind_of_step_resumes_to_the_same_weights_and_verdict(tmp_path):
    kinds = {"JUDGE", *Step.__members__}
    (killed := tmp_path / "killed.txt").touch()
    codes = [run_once(tmp_path / "broken", killed) for _ in range(len(kinds) + 1)]
    assert set(killed.read_text().split()) == kinds and codes == [-signal.SIGKILL] * len(kinds) + [0]

    assert run_once(tmp_path / "unbroken") == 0
    (outcome, weights), (expected, expected_weights) = (
        result(tmp_path / "broken"),
        result(tmp_path / "unbroken"),
    )
    assert outcome == expected and len(weights) == 2
    np.testing.assert_equal(weights, expected_weights)
