"""The trained policies that the cases are made from. `python -m` on this module trains the missing ones."""

import tempfile
from importlib.resources import files
from pathlib import Path

import p2p
from p2p.envs.robot import Robot
from p2p.envs.rollout import Policy
from p2p.exports.policy import BestPolicy
from p2p.store.database import Store
from p2p.store.session import Session
from p2p.training.checkpoint import Checkpoint
from p2p.training.policy import CheckpointPolicy

FOLDER = Path(str(files(__package__))) / "policies"
CHEETAH = "HalfCheetah-v5"
TRAINED_FROM = {
    "backflip": (CHEETAH, "do a backflip"),
    "front_flip": (CHEETAH, "do a front flip"),
    "run": (CHEETAH, "run forward at 2 m/s"),
    "run_back": (CHEETAH, "run backward"),
    "crawl": (CHEETAH, "crawl forward"),
    "rear": (CHEETAH, "stand on the back leg"),
    "hop": ("Hopper-v5", "hop forward"),
    "jump": ("Hopper-v5", "jump high and land upright"),
    "walk_stop": ("Walker2d-v5", "walk forward, then stand still"),
    "ant_walk": ("Ant-v5", "walk forward"),
    "spin": ("Ant-v5", "spin in place to the left"),
    "swim": ("Swimmer-v5", "swim forward"),
    "reach": ("Reacher-v5", "reach the target"),
    "poles": ("InvertedDoublePendulum-v5", "keep the poles balanced"),
}
# A whole turn and a steady finish, like a flip, but along the floor.
TUMBLES = {"tumble_back": -6.283, "tumble_front": 6.283}
TUMBLE_STEPS = 600_000
TUMBLE = """\
from p2p.reward_templates import terms

EPISODE_SECONDS = 4.0
PPO = {{"log_std_init": -0.3}}


def reward(s, p, mem):
    late = terms.during(s, 1.5)
    lay = terms.best(mem, "lay", terms.inverted(s) * terms.near(terms.height(s), 0.2, 0.2))
    rest = terms.near(s.pitch, {goal}, 0.5) * terms.still(s, 0.5) * terms.height(s).clamp(max=1)
    return {{
        "over": ~late * (terms.rotated(s.pitch, 0, {goal} / 2) + lay - terms.inverted(s) * terms.airborne(s)),
        "on": late * lay * (0.5 + 2 * terms.rotated(s.pitch, {goal} / 2, {goal})
            + s.root_pos[:, 2].clamp(max=0.6)),
        "settle": late * lay * 2 * rest,
    }}


def observe(s, p, mem):
    return {{"late": terms.during(s, 1.5)}}
"""


def load(name: str, robot: Robot, num_envs: int) -> Policy:
    """The `observe` code beside a policy was composed from our own templates, so it needs no confinement."""
    checkpoint = Checkpoint.load(FOLDER / f"{name}.safetensors")
    reward = (FOLDER / f"{name}.txt").read_text("utf-8") if checkpoint.header.observes else None
    return CheckpointPolicy(checkpoint, robot, reward, num_envs)


def save(name: str, session_id: str) -> None:
    """Save a session's best policy here, without the critic and the optimiser."""
    with Store() as store:
        best = BestPolicy.of(Session(store, session_id))
    acting = ("policy/mlp_extractor.policy_net", "policy/action_net", "obs_rms", "controller")
    arrays = {key: array for key, array in best.checkpoint.arrays.items() if key.startswith(acting)}
    Checkpoint(best.checkpoint.header, arrays).save(FOLDER / f"{name}.safetensors")
    if best.checkpoint.header.observes and best.reward:
        (FOLDER / f"{name}.txt").write_text(best.reward, "utf-8")


def train(name: str) -> str:
    if name in TRAINED_FROM:
        env, intent = TRAINED_FROM[name]
        return p2p.run(intent, env=env, model="builtin").id
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "tumble.py").write_text(TUMBLE.format(goal=TUMBLES[name]))
        return p2p.train(env=CHEETAH, reward=file, steps=TUMBLE_STEPS, cores=1).id


if __name__ == "__main__":
    for missing in (
        name for name in (*TRAINED_FROM, *TUMBLES) if not (FOLDER / f"{name}.safetensors").exists()
    ):
        save(missing, train(missing))
