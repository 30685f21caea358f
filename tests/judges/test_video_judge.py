import numpy as np
import pytest

from p2p.benchmarks.judging.cases import SCENES
from p2p.judges import events, video_judge


@pytest.fixture(scope="module")
def flip():
    return SCENES[0].record(5.0)[0].episode(0)


def test_stills_show_the_take_off_apex_and_landing_and_leave_no_doubt_of_the_direction(flip):
    times = video_judge.key_moments(flip, 24)
    frames = [round(time / flip.dt) for time in times]
    flight = max(events.flights(flip), key=lambda flight: flight.height)
    assert len(frames) == 24
    assert frames == sorted(set(frames))
    assert {0, flight.takeoff, flight.apex, flight.landing, len(flip) - 1} <= set(frames)
    evenly = np.linspace(0, len(flip) - 1, 24).round().astype(int)
    assert (
        np.abs(np.diff(flip.pitch[frames])).max() < np.radians(60) < np.abs(np.diff(flip.pitch[evenly])).max()
    )


def test_the_close_stills_cover_the_flight(flip):
    start, end = video_judge.burst_window(flip, 12)
    assert start < max(events.flights(flip), key=lambda flight: flight.height).apex * flip.dt < end


def test_a_flip_asks_for_a_higher_frame_rate_than_rest(flip):
    assert video_judge.needed_fps(flip) > video_judge.needed_fps(flip.window(-1)) == video_judge.LEAST_FPS


def test_an_episode_with_few_frames_is_shown_whole(flip):
    assert video_judge.key_moments(flip.window(0, 0.2), 24) == [0, 0.05, 0.1, 0.15, 0.2]
