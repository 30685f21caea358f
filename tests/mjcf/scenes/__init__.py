"""Scenes with objects to handle, made of plain shapes."""

import shutil
from functools import cache
from pathlib import Path

import pytest

from p2p.envs.catalog import Env
from p2p.reward_templates.grasp import Grasp
from p2p.training import grasp_planner

ARM, HAND = (str(Path(__file__).with_name(name)) for name in ("arm.xml", "hand.xml"))
described = cache(lambda scene: Env.named(scene).describe())


def copy_of(folder, toml="", *changes, scene=ARM):
    """The scene with this TOML file, and with each (old, new) replaced in its text."""
    file = Path(shutil.copy(scene, folder))
    text = file.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    file.write_text(text)
    file.with_suffix(".toml").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
    return Env.named(str(file))


@cache
def planned(part, to=None, release=False):
    """The planner's grasps in `ARM`, from a few starts. They are shared, so leave them unchanged."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grasp_planner, "STARTS", 3)
        planner = grasp_planner.GraspPlanner(Env.named(ARM), Grasp(part, to, release), 0, 1, lambda: None)
        return planner.plan(7.0)
