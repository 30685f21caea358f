"""Where a dataset may be written, and what goes into it. LeRobot itself reads one in tests/lerobot."""

import av
import gymnasium
import numpy as np
import pytest
from PIL import ImageOps

import p2p
from p2p.console import saved_episodes
from p2p.errors import InputError
from p2p.exports.lerobot import episodes
from p2p.runner.episodes import read_terms
from tests.console.helpers import ENV, SHOVE, STEPS, console_context, openpi_server, saved


def test_only_an_earlier_export_is_replaced_and_only_by_a_whole_one(ctx, tmp_path, monkeypatch):
    def export(out, **options):
        return p2p.export(ctx.session.id, format="LeRobot", out=out, **options)

    with pytest.raises(InputError, match="No episode is saved"):
        export(tmp_path / "new", episodes="saved")
    with pytest.raises(InputError, match="Known: saved, evaluation, all"):
        export(tmp_path / "new", episodes="best")
    with pytest.raises(InputError, match="only for --format lerobot"):
        p2p.export(ctx.session.id, format="onnx", out=tmp_path / "new", episodes="all")
    with pytest.raises(InputError, match="holds other files"):
        export(ctx.session.folder)
    with pytest.raises(InputError, match="is a file"):
        export(tmp_path / "home/store.sqlite")

    saved(ctx, 2)
    (earlier := tmp_path / "out/meta/p2p.json").parent.mkdir(parents=True)
    earlier.write_text("{}")
    with pytest.raises(InputError, match="No OpenGL"):
        export(tmp_path / "out")
    assert earlier.read_text() == "{}"
    monkeypatch.delenv("MUJOCO_GL")
    assert export(tmp_path / "out") == [tmp_path / "out"] and ctx.session.id in earlier.read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "out"]


def test_evaluation_episodes_carry_their_observations_and_their_own_reward(ctx, tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "film", lambda *arguments: None)  # 3,200 pictures, which are not looked at
    selection = episodes.Selection.of(ctx.session, None)
    found, best = (
        list(episodes.gather(ctx, selection, tmp_path, lambda drawn: None)),
        ctx.session.history.evaluations[selection.evaluation],
    )
    assert [clip.seed for clip in found] == best.made.seeds and selection.pictures == 2 * 32 * STEPS
    assert [clip.verdicts.judge_passed for clip in found] == best.report.passes

    clip, env = found[best.rendered.episode], gymnasium.make(ENV).unwrapped
    states = [env.reset(seed=clip.seed)[0], *(env.step(action)[0] for action in clip.policy_action)]
    np.testing.assert_allclose(clip.state, states[:-1], atol=1e-6)
    shown = read_terms(ctx.session.evaluation_folder(best.id))
    np.testing.assert_allclose(clip.reward, np.sum(list(shown.values()), 0), atol=1e-4)


def main_camera(dataset, episode):
    """As a policy server would be sent it."""
    with av.open(dataset / f"videos/observation.images.main/chunk-000/file-{episode:03d}.mp4") as video:
        return np.array([ImageOps.pad(frame.to_image(), (224, 224)) for frame in video.decode(video=0)], int)


def changed_pixels(one, other):
    """In brightness, which a video keeps at full resolution."""
    return (np.abs((one - other) @ [0.3, 0.59, 0.11]) > 25).sum()


def test_a_dataset_s_pictures_hide_the_future_and_are_those_that_a_server_is_sent(ctx, tmp_path, monkeypatch):
    monkeypatch.delenv("MUJOCO_GL")
    sent = []
    with (
        console_context() as ctx,
        openpi_server(lambda seen: sent.append(seen["observation/image"]) or {"actions": [3.0]}) as address,
    ):
        saved(ctx, 2)
        saved(ctx, 12, policy=address, critic=None)
    [out] = p2p.export(ctx.session.id, format="lerobot", out=tmp_path / "out")
    calm, shoved = main_camera(out, 0), main_camera(out, 1)
    assert (calm[0] == shoved[0]).all() and changed_pixels(shoved[0], shoved[-1]) > 100
    assert max(map(changed_pixels, shoved, sent)) < 5


def test_videos_of_an_earlier_release_stay_out_of_a_dataset(ctx, tmp_path, monkeypatch):
    monkeypatch.delenv("MUJOCO_GL")
    with console_context() as ctx:
        saved_episodes.finish(ctx, saved(ctx, "intervene", SHOVE, 2, "accept"))
    film = ctx.session.episode_folder(1) / saved_episodes.FILM
    for file in filter(lambda path: path.is_file(), film.iterdir()):
        file.write_bytes(b"fitted to the whole episode") if file.suffix == ".mp4" else file.unlink()
    [out] = p2p.export(ctx.session.id, format="lerobot", out=tmp_path / "out")
    assert len(main_camera(out, 0)) == 2
