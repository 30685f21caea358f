import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2p.scheduler.job import Job, Profile
from p2p.scheduler.remote import transfer
from p2p.scheduler.remote.service import JobService
from p2p.scheduler.remote.transfer import input_files, relocate


@given(st.dictionaries(st.sampled_from(["a", "b é", "sub/c", "sub/deep/d"]), st.binary(max_size=40)))
def test_files_of_any_size_arrive_as_they_were(contents):
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:
        patch.setattr(transfer, "CHUNK_BYTES", 8)
        paths = {name: Path(root, str(number)) for number, name in enumerate(contents)}
        for name, path in paths.items():
            path.write_bytes(contents[name])
        receiver = transfer.Receiver(Path(root), Path(root, "draft"))
        completed = [name for batch in transfer.batches(paths) for name in receiver.take(batch)]
        assert {name: Path(root, name).read_bytes() for name in completed} == contents


def test_a_damaged_or_misnamed_file_replaces_nothing(tmp_path):
    (folder := tmp_path / "job").mkdir()
    (folder / "checkpoint").write_text("old")
    (tmp_path / "source").write_text("new")
    [[chunk]] = transfer.batches({"checkpoint": tmp_path / "source"})
    for bad in (replace(chunk, data=b"mew"), replace(chunk, name="../escaped")):
        with pytest.raises(transfer.Damaged):
            transfer.Receiver(folder, folder / "draft").take([bad])
    assert (folder / "checkpoint").read_text() == "old"
    assert not (tmp_path / "escaped").exists()


def test_too_much_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(transfer.MOST_BYTES + 1)
    with pytest.raises(transfer.TooLarge, match="2 GB"):
        transfer.stamps(input_files([tmp_path]), "The inputs")


def test_hidden_files_and_links_out_of_an_input_folder_stay_behind(tmp_path):
    (robot := tmp_path / "robot").mkdir()
    for path in (robot / "arm.xml", robot / ".env", tmp_path / "secret"):
        path.touch()
    (robot / "link").symlink_to(tmp_path / "secret")
    (robot / "alias.xml").symlink_to(robot / "arm.xml")
    assert {Path(name).name for name, _ in input_files([robot])} == {"arm.xml", "alias.xml"}


def test_only_the_paths_that_travel_are_rewritten():
    spec = {"env": {"xml": "/r/robot/arm.xml"}, "list": ["/job/x", "/r/robots", "see /r/robot", 3]}
    moved = relocate(Job(Path("/job"), "a:b", spec, Profile((Path("/r/robot"),))), Path("/in"), Path("/work"))
    assert moved.spec == {
        "env": {"xml": "/in/r/robot/arm.xml"},
        "list": ["/work/x", "/r/robots", "see /r/robot", 3],
    }
    assert (moved.profile.read, moved.label) == ((Path("/in/r/robot"),), "/job")


def test_an_input_that_two_jobs_bring_at_once_is_not_replaced_under_the_first(
    scheduler, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "source").write_text("parent")
    [batch] = transfer.batches({"parent": tmp_path / "source"})
    with closing(JobService(60, None, scheduler)) as service:
        seen = []
        for version in (1, 1, 2):
            service.put_inputs(service.new_attempt()[0], batch, {"parent": (version, 0, 0)})
            seen.append(next(tmp_path.glob("*/inputs/parent")).stat().st_ino)
    assert seen[0] == seen[1] != seen[2]
