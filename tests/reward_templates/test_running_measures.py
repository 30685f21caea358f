"""The terms that count as an episode runs agree with the judge's measures of the episode so far."""

import math

import numpy as np
import pytest
import torch

from p2p.envs.catalog import Env
from p2p.envs.readings import FIELDS
from p2p.envs.state import State
from p2p.envs.trajectory import Episode
from p2p.judges.measures import LIBRARY, flight, motion
from p2p.reward_templates import terms
from p2p.reward_templates.inline import source_of
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.running import running
from tests.envs.scripted import Script

COUNT = 6
PAIRS = {
    "jumps": (terms.jumps, flight.jumps),
    "high jumps": (lambda s, mem: terms.jumps(s, mem, 0.3), lambda ep: flight.jumps(ep, 0.3)),
    "height": (lambda s, mem: terms.best(mem, "top", terms.flight_height(s, mem)), flight.jump_height),
    "travel": (terms.travelled, motion.travel),
    "own way": (
        lambda s, mem: terms.travelled(s, mem, "left", own_heading=True),
        lambda ep: motion.speed(ep, "left", own_heading=True) * ep.seconds,
    ),
    "turns": (lambda s, mem: terms.turned(s, mem, "pitch") / math.tau, lambda ep: motion.turns(ep, "pitch")),
} | {
    way: (lambda s, mem, way=way: terms.flips(s, mem, way), lambda ep, way=way: flight.flips(ep, way))
    for way in terms.FLIPS
}


@pytest.mark.parametrize(("env", "seed"), [("HalfCheetah-v5", 0), ("Ant-v5", 1)])
def test_they_agree_on_robots_that_are_tossed_about(env, seed):
    sim, rng, memory = Env(env).open(COUNT), np.random.default_rng(seed), Memory(COUNT)
    sim.reset(np.arange(COUNT), range(COUNT))
    robot, frames, largest = sim.robot, [], dict.fromkeys(PAIRS, 0)
    weight = robot.mass * 9.81
    for step in range(161):
        frames.append({name: sim.read(name) for name in FIELDS})
        state = State(robot, COUNT, sim.read)
        for _ in range(1 + step % 2):  # `reward` and `terminated` may both ask
            counted = {name: term(state, memory) for name, (term, _) in PAIRS.items()}
        for row in range(COUNT) if step and step % 16 == 0 else ():
            episode = Episode(
                robot, {name: np.stack([frame[name][row] for frame in frames]) for name in FIELDS}
            )
            for name, (_, measure) in PAIRS.items():
                assert counted[name][row] == pytest.approx(measure(episode), abs=1e-3), (name, step, row)
                largest[name] = max(largest[name], measure(episode))
        tossed = step % 40 in (10, 11, 12)
        force = tossed * weight * rng.uniform(2, 6, (COUNT, 1)) * [0, 0, 1]
        sim.push(force, tossed * weight * robot.size * rng.uniform(-0.8, 0.8, (COUNT, 3)) * [1, 1, 0])
        sim.step(rng.uniform(-0.5, 0.5, (COUNT, len(robot.actuators))))
    assert largest["high jumps"] >= 2 and largest["backward"] + largest["forward"] >= 2


@pytest.mark.parametrize(
    ("measure", "args"),
    [
        ("distance_to", {"x": 1.0, "y": -2.0}),
        ("elevation", {"axis": "forward"}),
        ("elevation", {"axis": "up"}),
        ("offset", {"a": "front_left_foot", "b": "torso", "direction": "left"}),
        ("distance", {"a": "front_left_foot", "b": "back_right_foot"}),
        ("clearance", {"parts": "torso"}),
        ("tilt", {}),
        ("height", {}),
    ],
)
def test_what_a_reward_follows_of_a_measure_averages_to_the_judge_s_value(measure, args):
    sim, rng = Env("Ant-v5").open(1), np.random.default_rng(0)
    sim.reset(np.arange(1), [0])
    followed, frames, values = eval(f"lambda s: {source_of(running(measure, args), {})}"), [], []
    for _ in range(30):
        sim.step(rng.uniform(-1, 1, (1, 8)))
        frames.append({name: sim.read(name)[0].copy() for name in FIELDS})
        values.append(float(followed(State(sim.robot, 1, sim.read))))
    episode = Episode(sim.robot, {name: np.stack([frame[name] for frame in frames]) for name in FIELDS})
    assert np.mean(values) == pytest.approx(LIBRARY[measure].function(episode, **args), abs=1e-3)


def test_a_condition_is_held_until_it_breaks():
    script, memory = Script("HalfCheetah-v5", 6), Memory(1)
    held = [terms.held(script.state([i]), memory, "up", torch.tensor([i != 3])) for i in range(6)]
    np.testing.assert_allclose(torch.cat(held), [0, 0.05, 0.1, 0, 0.05, 0.1], atol=1e-6)
