from p2p.benchmarks.judging.__main__ import make_cases
from p2p.store.database import Store


def test_the_code_judge_passes_no_negative_and_nine_in_ten_positives(tmp_path):
    with Store(tmp_path) as store:
        cases = list(make_cases(store))
    positives = [case.code_passes for case in cases if case.scene.positive]
    assert len({case.session.id for case in cases}) == len(cases) >= 60
    assert len({case.scene.kind for case in cases}) == 7
    assert [str(case) for case in cases if case.code_passes and not case.scene.positive] == []
    assert sum(positives) >= 0.9 * len(positives)
