import errno
import os
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

import p2p
from p2p.errors import InputError
from p2p.exports.formats import WRITERS
from p2p.exports.policy import BestPolicy
from p2p.inputs.files import read_criteria
from p2p.judges.criteria import Criteria, Criterion
from p2p.training.results import POLICY, TRAJECTORY
from tests.exports.conftest import OBSERVING


@pytest.fixture
def precious(tmp_path):
    """A file that the test must leave as it was, with nothing hidden beside it."""
    file = tmp_path / "policy.onnx"
    file.write_text("precious")
    yield file
    assert file.read_text() == "precious"
    assert not list(tmp_path.glob(".*"))


def test_the_reward_comes_back_as_it_was_given(observing, tmp_path):
    out = tmp_path / "new" / "folder" / "my reward.py"

    assert p2p.export(observing.id, format="Reward", out=out) == [out]
    assert out.read_text("utf-8") == OBSERVING


def test_exported_criteria_can_be_given_to_another_run(stock, tmp_path, monkeypatch):
    fast = Criterion(name="fast", sentence="It runs at ≥ 2 m/s.", measure="speed", at_least=2, start=1)
    criteria, of = Criteria(reading="Run.", seconds=5, criteria=[fast]), BestPolicy.of
    monkeypatch.setattr(BestPolicy, "of", lambda *given: replace(of(*given), criteria=criteria))
    [file] = p2p.export(stock.id, format="criteria", out=tmp_path / "criteria.json")

    assert read_criteria(file) == criteria


def test_an_export_replaces_an_older_one_through_a_link(observing, tmp_path):
    (tmp_path / "old.py").write_text("old")
    (tmp_path / "latest.py").symlink_to("old.py")
    p2p.export(observing.id, format="reward", out=tmp_path / "latest.py")

    assert (tmp_path / "latest.py").is_symlink()
    assert (tmp_path / "old.py").read_text("utf-8") == OBSERVING


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("pickle", "Unknown format 'pickle'. Known: onnx, sb3, deploy"),
        ("reward", "stock reward, which has no file"),
        ("criteria", "has no criteria"),
    ],
)
def test_a_format_that_cannot_be_given_says_why(stock, precious, format, message):
    with pytest.raises(InputError, match=message):
        p2p.export(stock.id, format=format, out=precious)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "is a folder"),
        ("policy.onnx/inside", "cannot be written: Not a directory"),
        ("x" * 300, "cannot be written: File name too long"),
    ],
    ids=["folder", "under a file", "long name"],
)
def test_a_path_that_cannot_be_written_says_why(stock, precious, name, message):
    with pytest.raises(InputError, match=message):
        p2p.export(stock.id, format="onnx", out=precious.parent / name)


@pytest.mark.parametrize(("name", "format"), [(POLICY, "onnx"), (TRAJECTORY, "trajectory")])
def test_a_file_gone_from_the_session_is_not_blamed_on_out(precious, monkeypatch, name, format):
    with tarfile.open(Path(__file__).parents[1] / "store/format-1.tar.xz") as archive:
        kept = [member for member in archive if not member.name.endswith(name)]
        archive.extractall(home := precious.parent / "home", kept, filter="data")
    monkeypatch.setenv("P2P_HOME", str(home))
    with pytest.raises(InputError, match=f"{name} is missing"):
        p2p.export("last", format=format, out=precious)


def test_a_pipe_is_not_replaced_by_a_file(stock, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        p2p.export(stock.id, format="onnx", out=tmp_path / "pipe")

    assert (tmp_path / "pipe").is_fifo()


def test_a_read_only_file_is_not_replaced(stock, precious):
    precious.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        p2p.export(stock.id, format="onnx", out=precious)


def test_a_companion_that_cannot_be_written_leaves_the_old_policy(observing, precious):
    precious.with_name("policy_obs.py").mkdir()
    with pytest.raises(InputError, match=r"policy_obs\.py is a folder"):
        p2p.export(observing.id, format="onnx", out=precious)

    assert not precious.with_name("policy_layout.json").exists()


def test_a_full_disk_leaves_the_old_file(stock, precious, monkeypatch):
    def fill_up(best, out):
        out.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setitem(WRITERS, "onnx", fill_up)
    with pytest.raises(InputError, match="No space left"):
        p2p.export(stock.id, format="onnx", out=precious)
