from dataclasses import replace
from functools import cache

import pytest

from p2p.clips.formats import read_clip
from p2p.clips.job import prepare
from p2p.envs.catalog import Env
from p2p.envs.clip import CLIP
from p2p.training.poser import Poser


@cache
def poser_of(name):
    return Poser(Env.named(name).open(64, nominal=True), lambda: None)


def with_clip(name, file, folder, **options):
    """The environment as a session that was given this file has it."""
    folder.mkdir(exist_ok=True)
    info, env = prepare(read_clip(file, **options), poser_of(name), file.name, folder / CLIP), Env.named(name)
    return env.under(replace(env.conditions, clip=info)).kept_in(folder)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="clip.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save
