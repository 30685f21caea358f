import json

import pytest

from p2p.benchmarks.speed import measurements
from p2p.benchmarks.speed.__main__ import Results


@pytest.mark.parametrize("learner", ["ours", "zoo"])
def test_a_return_is_reached_only_if_plain_gymnasium_pays_it(learner):
    assert measurements.seconds_to_return(learner, "Hopper-v5", 0, target=3, limit=1e-3) > 0
    assert measurements.seconds_to_return(learner, "Hopper-v5", 0, target=3000, limit=1e-3) is None


def test_a_second_run_measures_only_what_is_missing(tmp_path):
    (file := tmp_path / "speed.json").write_text(json.dumps({"pow(2, 3)": "kept"}))
    assert Results(file).of(pow, [(2, 3), (2, 4)]) == ["kept", 16]
    assert json.loads(file.read_text())["pow(2, 4)"] == 16
