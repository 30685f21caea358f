"""Where a dataset may be written. What it holds is checked by LeRobot itself, in tests/lerobot."""

import pytest

import p2p
from p2p.errors import InputError
from tests.console.helpers import saved


def test_only_an_earlier_export_is_replaced_and_only_by_a_whole_one(kit, tmp_path, monkeypatch):
    def export(out, **options):
        return p2p.export(kit.session.id, format="LeRobot", out=out, **options)

    with pytest.raises(InputError, match="No episode is saved"):
        export(tmp_path / "new", episodes="saved")
    with pytest.raises(InputError, match="Known: saved, evaluation, all"):
        export(tmp_path / "new", episodes="best")
    with pytest.raises(InputError, match="only for --format lerobot"):
        p2p.export(kit.session.id, format="onnx", out=tmp_path / "new", episodes="all")
    with pytest.raises(InputError, match="holds other files"):
        export(kit.session.folder)
    with pytest.raises(InputError, match="is a file"):
        export(tmp_path / "home/store.sqlite")

    saved(kit, 2)
    (earlier := tmp_path / "out/meta/p2p.json").parent.mkdir(parents=True)
    earlier.write_text("{}")
    with pytest.raises(InputError, match="No OpenGL"):
        export(tmp_path / "out")
    assert earlier.read_text() == "{}"
    monkeypatch.delenv("MUJOCO_GL")
    assert export(tmp_path / "out") == [tmp_path / "out"] and kit.session.id in earlier.read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "out"]
