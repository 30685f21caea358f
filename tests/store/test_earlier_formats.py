"""format-N.tar.xz is a store written by the release that had format N: one passed session of `p2p run`."""

import sqlite3
import tarfile
from pathlib import Path

import pytest

import p2p
from p2p.store.database import FORMAT_VERSION, Store


@pytest.mark.parametrize("format", [1, 2])
def test_an_earlier_store_opens_whole_and_its_session_can_be_steered(tmp_path, monkeypatch, format):
    with tarfile.open(Path(__file__).with_name(f"format-{format}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("P2P_HOME", str(tmp_path))
    [listed] = p2p.sessions()
    assert listed == p2p.show(listed.id)
    assert listed.passed and listed.video.is_file() and listed.env_steps == 68_336
    assert p2p.export(listed.id, format="onnx", out=tmp_path / "policy.onnx")[0].stat().st_size
    assert sqlite3.connect(tmp_path / "store.sqlite").execute("PRAGMA user_version").fetchone() == (
        FORMAT_VERSION,
    )

    with Store() as store:
        criteria = store.history(listed.id).criteria
    longer = p2p.edit_criteria(listed.id, criteria.model_copy(update={"seconds": 3.0}))
    assert longer.verdict.episodes == 32 and longer.env_steps > listed.env_steps
