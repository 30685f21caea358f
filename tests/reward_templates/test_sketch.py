"""Reading a sketch's keyframes."""

import math

import numpy as np
import pytest

from p2p.envs.user_code import CodeError
from p2p.reward_templates.sketch import MAX_KEYFRAMES, Sketch
from tests.envs.helpers import robot

LOOP = [{"time": 1}, {"time": 2, "repeat_from": 1}]


def keyframe(env_id="Humanoid-v5", **stated):
    return Sketch.parse([{"time": 1, **stated}], robot(env_id)).keyframes[0]


def degrees(key, env_id="Humanoid-v5"):
    return {robot(env_id).joints[column].name: round(math.degrees(v)) for column, v in key.joints.items()}


def test_a_full_name_beats_a_pattern_and_a_slide_is_in_metres():
    key = keyframe(joints={"left_knee": np.float32(-20), "*knee": -60})
    assert degrees(key) == {"left_knee": -20, "right_knee": -60}
    assert keyframe("InvertedPendulum-v5", joints={"slider": 0.3}).joints == {0: 0.3}


def test_mirror_fills_in_only_what_is_not_said_and_swap_changes_sides():
    stated = {"right_shoulder1": 30, "right_knee": -40, "left_knee": -10, "abdomen_x": 5}
    assert degrees(keyframe(joints=stated, mirror=True)) == stated | {"left_shoulder1": -30}
    key = keyframe(joints=stated, parts={"left_hand": (0.1, 0.5, None)}, on="left_foot", roll=9, swap=True)
    assert degrees(key) == {"left_shoulder1": -30, "left_knee": -40, "right_knee": -10, "abdomen_x": -5}
    hand, foot = robot("Humanoid-v5").index("right_hand", "right_foot")
    assert (key.parts, key.on, key.root) == ({hand: (0.1, -0.5, None)}, {foot}, {"roll": math.radians(-9)})


@pytest.mark.parametrize(
    ("sketch", "named"),
    [
        ([], "list"),
        ([{"time": t / 10} for t in range(MAX_KEYFRAMES + 1)], str(MAX_KEYFRAMES)),
        ([{"time": 1}, {"pitch": 3}], "keyframe 2.*time"),
        ([{"time": 1}, {"time": 1}], "keyframe 2.*later"),
        ([{"time": math.nan}], "number"),
        ([{"time": 1, "leg_joint": 3}], "leg_joint.*joints"),
        ([{"time": 1, "joints": {"*knee": 3}}], "knee.*leg_joint"),
        ([{"time": 1, "roll": 3}], "roll"),
        ([{"time": 1, "parts": {"hand": (0, 0, 1)}}], "hand.*thigh"),
        ([{"time": 1, "parts": {"foot": (0, 1)}}], "forward"),
        ([{"time": 1, "parts": {"whole_body": (0, 0, 1)}}], "one place"),
        ([{"time": 1, "on": [["foot"]]}], "Unknown part"),
        ([{"time": 1, "mirror": True}], "pairs"),
        ([{"time": 1, "air": "no"}], "True or False"),
        ([{"time": 1, "air": True}], "never lands"),
        ([{"time": 1, "air": True}, {"time": 2, "air": True, "on": "feet"}, {"time": 3}], "mid-flight"),
        ([{"time": 1}, {"time": 2, "repeat_from": 0.5}], "earlier keyframe"),
        ([{"time": 1}, {"time": 2, "repeat_from": 1, "times": 1.5}], "whole number"),
        ([{"time": 1}, {"time": 2, "repeat_from": 1, "times": 3}, {"time": 3}], "lasts to 4 s"),
        ([*LOOP, {"time": 9}], "keyframe 3.*never ends"),
    ],
)
def test_a_fault_is_named(sketch, named):
    with pytest.raises(CodeError, match=named):
        Sketch.parse(sketch, robot("Hopper-v5"))
