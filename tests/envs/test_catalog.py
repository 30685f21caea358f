import re
from pathlib import Path

import pytest

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from tests.envs.helpers import loaded


@pytest.mark.parametrize("name", ["HalfCheetah-v5", "halfcheetah", " HALFCHEETAH-V5 "])
def test_case_and_version_are_optional(name):
    assert Env.named(name) == Env("HalfCheetah-v5")


@pytest.mark.parametrize(("name", "hint"), [("Hoper", "Hopper-v5"), ("Ant-v4", "Ant-v5"), ("", None)])
def test_an_unknown_name_gets_a_suggestion_and_the_list(name, hint):
    with pytest.raises(EnvError, match=r"Known: Ant-v5.*Walker2d-v5") as error:
        Env.named(name)
    assert re.findall(r"Did you mean (.*)\?", str(error.value)) == ([hint] if hint else [])


@pytest.mark.parametrize(
    "kwargs",
    [
        {"gravity": 1},
        {"ctrl_cost_weight": "high"},
        {"healthy_z_range": 1},
        {"main_body": "chest"},
        {"frame_skip": 0},
        {"xml_file": "missing.xml"},
        {"xml_file": 3},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(kwargs):
    env = Env.named("Ant", kwargs)
    assert env.files == ()
    with pytest.raises(EnvError, match=f"Ant-v5 cannot be built.*{next(iter(kwargs))}"):
        env.describe()


def test_a_model_file_of_ones_own_is_found_from_any_folder(tmp_path, monkeypatch):
    stock = Path(loaded("Hopper-v5").env.fullpath).read_text()
    (tmp_path / "mine.xml").write_text(stock.replace('<body name="foot"', '<body name="paw"'))
    monkeypatch.chdir(tmp_path)
    env = Env.named("hopper", {"xml_file": "mine.xml", "frame_skip": 10})
    monkeypatch.chdir("/")
    assert env.files == (tmp_path.resolve() / "mine.xml",)
    described = env.open(1).robot
    assert (described.feet, described.dt) == (("paw",), 0.02)
