import io
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from p2p.clips.formats import read_clip
from p2p.clips.job import prepare
from p2p.clips.recording import BadClip
from p2p.clips.retarget import retarget
from p2p.clips.robot_motion import robot_motion
from p2p.envs.catalog import Env
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.skeleton import chain
from tests.clips.conftest import poser_of
from tests.clips.people import bvh

ROBOT, XYZW = "Humanoid-v5", [0, 1, 2, 4, 5, 6, 3]


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Its `qpos`, at 30 frames a second. It heads 1 rad to the left."""
    file = tmp_path_factory.mktemp("walk") / "walk.bvh"
    file.write_text(bvh(seconds=1.0, heading=1.0))
    return poser_of(ROBOT).qpos(*retarget(read_clip(file), poser_of(ROBOT))[1:])


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def table(qpos, root=XYZW, delimiter=","):
    return [delimiter.join(f"{v:.6f}" for v in row) for row in np.hstack([qpos[:, root], qpos[:, 7:]])]


def with_bodies(qpos, joints=slice(None), order=(0, 1, 2, 3), **more):
    poser = poser_of(ROBOT)
    zeros, bodies = np.zeros((len(qpos), 3)), poser.robot.index("whole_body")
    quats = poser.read_states(["part_quat"], qpos, qpos[:, 1:] * 0, zeros, zeros[:, 0])["part_quat"]
    places = np.repeat(qpos[:, None, :3], len(bodies), 1)
    quats = quats[:, bodies][..., order]
    return npz(fps=[30], joint_pos=qpos[:, 7:][:, joints], body_pos_w=places, body_quat_w=quats, **more)


def names():
    return [joint.name for joint in poser_of(ROBOT).robot.joints]


def breadth_first():
    robot = poser_of(ROBOT).robot
    return np.argsort([len(chain(robot, robot.index(j.moves)[0])) for j in robot.joints], kind="stable")


def timed(qpos):
    header = ",".join(["Time (s)", "x", "y", "z", "QW", "QX", "QY", "QZ", *map(str.upper, names()[::-1])])
    rows = table(np.hstack([qpos[:, :7], qpos[:, :6:-1]]), list(range(7)))
    return "\n".join([header, *(f"{i / 30:.6f},{row}" for i, row in enumerate(rows))])


WAYS = {
    "qpos": lambda q: npz(qpos=q, dt=1 / 30),
    "an export": lambda q: npz(qpos=np.pad([q, q], [(0, 0), (0, 5), (0, 0)]), length=[len(q), 3], dt=1 / 30),
    "csv": lambda q: "\n".join(table(q)),
    "csv from a spreadsheet": lambda q: (
        "\ufeffMy walk;;\r\n\r\n" + "\r\n;;;\r\n".join(table(q, delimiter=";")).replace(".", ",")
    ),
    "UTF-16 with tabs": lambda q: "\n".join(table(q, delimiter="\t")).encode("utf-16"),
    "csv with a header": timed,
    "columns in another order, with units": lambda q: "\n".join(
        ",".join(line.split(",")[::-1]) + ("\n" + "rad," * 24 + "s") * (not number)
        for number, line in enumerate(timed(q).replace("_", " ").splitlines())
    ),
    "mjlab": with_bodies,
    "Isaac Lab's order": lambda q: with_bodies(q, breadth_first()),
    "xyzw bodies": lambda q: with_bodies(q, order=(1, 2, 3, 0)),
    "named joints": lambda q: with_bodies(q, slice(None, None, -1), joint_names=names()[::-1]),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_format_gives_the_same_motion(walk, saved, way):
    poser = poser_of(ROBOT)
    fps, poses, shift = robot_motion(read_clip(saved(WAYS[way](walk))), poser)
    assert fps == pytest.approx(30, rel=1e-4)
    assert np.abs(poser.qpos(poses, shift) - walk).max() < 0.02


def test_a_stored_episode_is_a_clip_of_its_own_robot_alone(tmp_path):
    poser = poser_of("Hopper-v5")
    episode = roll_out(Env.named("Hopper-v5").open(1), do_nothing(poser.robot), [0], 0.4)
    episode.save(file := tmp_path / "trajectory.npz")
    fps, poses, _ = robot_motion(read_clip(file), poser)
    assert fps == pytest.approx(1 / poser.robot.dt) and np.allclose(
        poses[:, 3:], episode.episode(0).joint_pos
    )
    with pytest.raises(BadClip, match="another robot than Walker2d-v5"):
        robot_motion(read_clip(file), poser_of("Walker2d-v5"))


def test_the_rate_of_a_csv_is_stated_or_said_to_be_assumed(walk, saved):
    text = "\n".join(table(walk))
    assert (read_clip(saved(text, "take_60hz.csv")).fps, read_clip(saved(text), fps=50).fps) == (60, 50)
    assert "30 a second is taken" in read_clip(saved(text)).notes[0]
    assert len(read_clip(saved(text), window=(0.2, 0.7)).joints) == 16


def scaled(qpos, columns, factor):
    qpos = qpos.copy()
    qpos[:, columns] *= factor
    return "\n".join(table(qpos))


def bomb(_):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive, archive.open("qpos.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 9)}
        )
    return file.getvalue()


MISTAKES = {
    "in degrees": lambda q: scaled(q, slice(7, None), 57.3),
    "not to be in metres": lambda q: scaled(q, slice(3), 100),
    "no unit quaternion": lambda q: scaled(q, slice(3, 7), 3),
    "only if its quaternions are wxyz": lambda q: "\n".join(table(q, list(range(7)))),
    "only if its quaternions are xyzw": lambda q: npz(qpos=np.hstack([q[:, XYZW], q[:, 7:]]), dt=1 / 30),
    "has 15 joints after its root, not 17": lambda q: "\n".join(table(q[:, :-2])),
    "save its joint_names": lambda q: with_bodies(q, slice(None, None, -1)),
    "no dt and no fps": lambda q: npz(qpos=q),
    "finite": lambda q: npz(qpos=q * np.nan, dt=0.1),
    "Choose a part": lambda q: npz(qpos=np.tile(q, (40, 1)), dt=1 / 30),
    "over 20,000,000 numbers": bomb,
    "Save plain arrays": lambda q: npz(qpos=np.array([{}]), dt=0.1),
    "a row that is not 24 numbers": lambda q: "\n".join(table(q))[:-30],
    "with 'n/a'": lambda q: "n/a," + "\n".join(table(q)).partition(",")[2],
    "states 31 frames, but has 29": lambda q: bvh(seconds=1.0).rsplit("\n", 3)[0],
    "over 512 joints": lambda q: bvh(seconds=1.0, fingers=300),
    "neither text nor an npz": lambda q: bytes(range(256)),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_refused_with_its_cause(walk, saved, cause):
    with pytest.raises(BadClip, match=cause):
        robot_motion(read_clip(saved(MISTAKES[cause](walk))), poser_of(ROBOT))


SCRAPS = st.sampled_from([b"", b"{", b"}", b"\n", b"nan", b"1e999", b"-", b"0", b'"', b",", b" 7 ", b"\xff"])
EDITS = st.tuples(st.floats(0, 1), st.integers(0, 12), SCRAPS | st.binary(max_size=4))


@pytest.mark.parametrize("way", ["bvh", "qpos", "mjlab", "csv with a header"])
def test_a_damaged_file_is_refused_or_gives_a_sound_clip(walk, saved, tmp_path, way):
    whole = saved(bvh(seconds=0.4) if way == "bvh" else WAYS[way](walk[:12])).read_bytes()
    robot, refused = "Walker2d-v5" if way == "bvh" else ROBOT, []

    @settings(max_examples=40)
    @given(st.lists(EDITS, min_size=1, max_size=3), st.booleans())
    def damage(edits, inside):
        data = whole
        if inside and zipfile.is_zipfile(io.BytesIO(data)):  # or its checksums would catch nearly all
            with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
                for index, name in enumerate(old.namelist()):
                    new.writestr(name, edited(old.read(name), edits[index : index + 1]))
            data = file.getvalue()
        else:
            data = edited(data, edits)
        refused.append(True)
        with suppress(BadClip):
            prepare(read_clip(saved(data)), poser_of(robot), "clip", tmp_path / "made.npz")
            assert all(np.isfinite(array).all() for array in np.load(tmp_path / "made.npz").values())
            refused.pop()

    damage()
    assert refused


def edited(data, edits):
    for place, length, scrap in edits:
        at = int(place**2 * len(data))  # headers are at the start
        data = data[:at] + scrap + data[at + length :]
    return data
