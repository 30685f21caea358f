"""`p2p check` on a reward file with a sketch."""

import json

import numpy as np
import pytest
from PIL import Image

REWARD = 'def reward(s, p, mem): return {"height": s.height()}\n'


@pytest.fixture
def check(cli, tmp_path):
    def run(sketch, *options):
        (tmp_path / "jump.py").write_text(f"{REWARD}SKETCH = {sketch}\n")
        return cli("check", tmp_path / "jump.py", "--env", "Hopper", *options)

    return run


def test_it_draws_each_keyframe_and_lists_the_problems(check, tmp_path):
    code, out, _ = check([{"time": 1, "pitch": 60, "joints": {"leg_joint": 30}}], "--json")
    sketch = json.loads(out)["sketch"]
    assert (code, sketch["picture"]) == (0, str(tmp_path / "jump.sketch.jpg"))
    assert "leg_joint" in sketch["problems"][0]
    pixels = np.asarray(Image.open(sketch["picture"]), int)
    upright, leaning = np.array_split(pixels[..., 0] - pixels[..., 2] > 40, 2, axis=1)
    assert upright.any(1).sum() > 1.2 * leaning.any(1).sum() > 0


def test_problems_are_listed_where_nothing_can_draw(check, tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    code, out, _ = check([{"time": 1, "joints": {"leg_joint": 30}}])
    assert (code, "leg_joint" in out, list(tmp_path.glob("*.jpg"))) == (0, True, [])


def test_a_faulty_sketch_is_bad_input_and_the_picture_cannot_replace_the_reward(check, tmp_path):
    code, _, err = check([{"time": 1, "joints": {"knee": 30}}])
    assert (code, "keyframe 1" in err) == (2, True)
    assert check([{"time": 1}], "--picture", tmp_path / "jump.py")[0] == 2
    assert (tmp_path / "jump.py").read_text().startswith(REWARD)


def test_a_robot_is_drawn_with_a_pointer_to_each_role(cli, tmp_path):
    assert cli("envs", "hopper", "--picture", tmp_path / "hopper.jpg")[0] == 0
    red, green, _ = np.asarray(Image.open(tmp_path / "hopper.jpg"), int).T
    assert (red - green > 130).sum() > 100  # nothing else is so red
    assert cli("envs", "--picture", tmp_path / "all.jpg")[0] == 2
