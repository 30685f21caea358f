from p2p.benchmarks.ablation import ARMS, session_for
from p2p.store.database import Store


def test_each_arm_has_a_session_of_its_own_which_a_second_run_finds_again(tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_HOME", str(tmp_path))

    def run(arm):
        return session_for("InvertedPendulum-v5", "keep the pole balanced", 0, ARMS[arm], minutes=1e-6)

    first, other, again = run("everything"), run("no warm start"), run("everything")
    assert again == first != other
    with Store() as store:
        assert store.history(other.id).request.search == ARMS["no warm start"]
