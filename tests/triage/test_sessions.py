"""Triage of real sessions, on a task that trains in a second."""

import hashlib
import json
import os
import random
import signal
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import p2p
from p2p.scheduler.job import Profile
from p2p.store.database import Store
from p2p.triage_agent import evidence
from p2p.triage_agent.events import triage_of
from p2p.workers import client
from tests.cli.conftest import cli  # noqa: F401
from tests.loop.conftest import (  # noqa: F401
    BACKWARD,
    CRITERIA,
    ENV,
    FORWARD,
    Cast,
    history_of,
    rewards,
    run,
    serve,
    short_rungs,
)
from tests.model_servers import answer
from tests.training.controlled import EVERYTHING

TESTS = Path(__file__).parents[1]
SMALL = {"n_envs": 32, "n_steps": 32}


@pytest.fixture(scope="module", autouse=True)
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triage")
    (folder / "criteria.json").write_text(json.dumps(CRITERIA))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUJOCO_GL", "disable")
        patch.setattr("p2p.loop.race.LEAST_HEATS", 3)
        yield folder


def train(files, source=FORWARD, steps=4096, **ppo):
    (files / "reward.py").write_text(source)
    return p2p.train(env=ENV, reward=files / "reward.py", steps=steps, ppo=SMALL | ppo, cores=1)


@pytest.fixture(scope="module")
def repaired(files):
    """A flipped term, whose fix is approved from another connection to the store."""
    session, asked = (
        train(files, BACKWARD),
        threading.Semaphore(0),
    )

    def listen(session, event):
        if event.kind == "stage" and "waits for approval" in event.text:
            asked.release()

    options = {"repair": True, "approval": "ask", "criteria": files / "criteria.json", "on_event": listen}
    with ThreadPoolExecutor(1) as pool:
        running, seen = pool.submit(p2p.triage, session.id, **options), []
        while not running.done():
            if asked.acquire(timeout=0.1):
                seen.append((len(history_of(session).iterations), p2p.approve(session.id)))
    return session, running.result(), seen


@pytest.fixture(scope="module")
def bundle(repaired, files):
    return p2p.export(repaired[0].id, format="evidence", out=files / "evidence.zip")[0]


def test_a_flipped_term_is_found_and_the_recovered_policy_is_the_sessions(repaired, files):
    before, diagnosis, _ = repaired
    assert (diagnosis.causes, diagnosis.term) == (["term_sign_flipped"], "secret_term")
    assert (diagnosis.predicted, diagnosis.recovery) == ("recovered", "recovered")
    assert [round.examined.standing.passed for round in diagnosis.chain.rounds] == [False, True]
    assert (p2p.show(before.id).status, p2p.show(before.id).best_iteration) == ("trained", 2)
    [reward] = p2p.export(before.id, format="reward", out=files / "fixed.py")
    assert "-1.0 * paid['secret_term']" in reward.read_text()


def test_the_retraining_goes_on_from_the_probes_and_its_steps_count_once(repaired):
    history, round = history_of(repaired[0]), repaired[1].chain.rounds[0]
    probed = round.examined.env_steps + sum(getattr(step, "env_steps", 0) for step in round.steps)
    evaluated = sum(evaluation.made.steps for evaluation in history.evaluations.values())
    assert history.trials["2.1"].reached.steps == round.confirmed.values["steps"]
    assert history.env_steps == history.trials["1.1"].reached.steps + probed + evaluated
    assert history.trials["2.1"].updates


def test_nothing_is_retrained_until_it_is_approved(repaired):
    assert [(iterations, pending.round, pending.awaited) for iterations, pending in repaired[2]] == [
        (1, 1, True)
    ]
    with pytest.raises(p2p.InputError, match="waits for an answer"):
        p2p.approve(repaired[0].id)


def test_a_bundle_is_verified_and_replayed(bundle, cli):  # noqa: F811
    code, out, _ = cli("verify", bundle, "--json")
    checks = json.loads(out)["checks"]
    assert (code, {check["status"] for check in checks}) == (0, {"ok"})
    assert sum("exactly" in check["detail"] for check in checks) == 2


def test_any_changed_byte_is_detected(bundle, tmp_path):
    data = bundle.read_bytes()
    for place in [0, 10, len(data) - 1, len(data) - 66, *random.Random(0).sample(range(len(data)), 8)]:
        (tmp_path / "changed").write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        assert not p2p.verify(tmp_path / "changed").ok


def test_a_forgery_that_is_sealed_again_fails_the_replay(bundle, tmp_path):
    with zipfile.ZipFile(bundle) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    first, *_, last = sorted(name for name in contents if name.endswith("policy.safetensors"))
    contents[last] = contents[first]
    contents[evidence.LOG] = contents[evidence.LOG].replace(
        b'"cause":"term_sign_flipped","term"', b'"cause":null,"term"'
    )
    manifest = json.loads(contents.pop(evidence.MANIFEST))
    manifest["sha256"] = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
    with zipfile.ZipFile(forged := tmp_path / "forged.zip", "w") as archive:
        for name, data in (contents | {evidence.MANIFEST: json.dumps(manifest)}).items():
            archive.writestr(name, data)
        archive.comment = bytes(evidence.SEAL_BYTES)
    forged.write_bytes(forged.read_bytes()[: -evidence.SEAL_BYTES] + evidence.seal_of(forged).encode())
    failed = [check.name for check in p2p.verify(forged).checks if check.status == "failed"]
    assert failed == ["case 1 decisions", f"evaluation {last.split('/')[1]}"]


def test_a_short_healthy_run_on_the_stock_reward_is_held_and_left_as_it_was(cli, files):  # noqa: F811
    before = p2p.train(env=ENV, reward="stock", steps=1024, ppo=SMALL, env_kwargs={"max_episode_steps": 50})
    code, out, _ = cli("triage", before.id, "--repair", "--json")
    told, after = json.loads(out), p2p.show(before.id)
    assert (code, told["decision"], told["cause"], told["corrections"]) == (0, "hold", None, [])
    assert any(line.startswith("probe.train_on (normal)") for line in told["evidence"])
    assert (after.status, after.score, after.iterations) == ("trained", before.score, 1)
    for arguments in (
        ["triage", before.id, "--ask"],
        ["triage", before.id, "--max-probes", 0],
        ["verify", __file__],
    ):
        assert cli(*arguments)[0] == 2


def decide(action, fact="setting.learning_rate", **rest):
    hypotheses = [{"cause": "steps_too_small", "facts": [fact], "why": "It is 0."}]
    return answer({"reasoning": "The rate.", "hypotheses": hypotheses, "action": action, **rest})


def test_a_models_groundless_decisions_are_sent_back_and_a_declined_fix_is_not_made(files, serve):  # noqa: F811
    session = train(files, learning_rate=0)
    correct, inspect = decide("correct", correction="raise_step_size"), {"probes": ["try_raise_step_size"]}
    server = serve([correct, decide("inspect", "made.up", **inspect), decide("inspect", **inspect), correct])
    diagnosis = p2p.triage(session.id, model=server.model, vision_model="none")
    assert "No abnormal probe supports" in json.dumps(server.requests[1])
    assert "no fact 'made.up'" in json.dumps(server.requests[2])
    assert [decided.by for decided in diagnosis.chain.rounds[0].decisions] == [server.model] * 2
    assert (diagnosis.cause, list(diagnosis.proposed.ppo), diagnosis.recovery) == (
        "steps_too_small",
        ["learning_rate"],
        None,
    )
    assert not p2p.approve(session.id, False).awaited
    assert (triage_of(history_of(session)).pending, triage_of(history_of(session)).ppo) == (None, {})


def test_the_loop_fixes_the_learner_and_leaves_the_reward_alone(run):  # noqa: F811
    cast = Cast()
    summary = run(cast, ppo={"learning_rate": 0}, iterations=2, racing=False, triage="auto")
    case = triage_of(history_of(summary)).last
    assert (summary.status, summary.iterations, len(cast.asked["reward"])) == ("passed", 2, 1)
    assert (case.confirmed[0].cause, case.conclusion.recovery) == ("steps_too_small", "recovered")


def test_the_loop_gives_a_fault_of_the_reward_to_its_author_by_term(run):  # noqa: F811
    cast = Cast(reward=[rewards(BACKWARD), rewards(FORWARD, edit="term")])
    summary = run(cast, iterations=2, racing=False, warm_start=False, triage="auto")
    assert "Triage found a fault in the term 'secret_term'" in cast.asked["reward"][1]
    assert (summary.status, triage_of(history_of(summary)).last.applied) == ("passed", [])


def test_the_built_in_author_corrects_a_persons_reward_as_triage_tried_it(files):
    (files / "reward.py").write_text(BACKWARD)
    given = {"reward": files / "reward.py", "criteria": files / "criteria.json", "model": "builtin"}
    summary = p2p.run("mine", env=ENV, **given, iterations=2, racing=False, warm_start=False, cores=1)
    history = history_of(summary)
    assert summary.status == "passed"
    assert history.trials["2.1"].candidate.source == triage_of(history).last.confirmed[0].fix.reward


CART = """<mujoco><worldbody><body name="cart"><joint name="slider" type="slide" axis="1 0 0" range="-1 1"
damping="2"/><geom size="0.1" mass="5" contype="0" conaffinity="0"/></body></worldbody>
<actuator><motor joint="slider" gear="0.05" ctrlrange="-1 1"/></actuator></mujoco>"""


def test_a_corrected_robot_trains_in_a_session_of_its_own_and_never_passes_for_the_first(files):
    (files / "cart.xml").write_text(CART)
    (files / "reward.py").write_text(FORWARD)
    first = p2p.train(env=str(files / "cart.xml"), reward=files / "reward.py", steps=8192, ppo=SMALL, cores=1)
    packed = (first.folder / "robot.mjz").read_bytes()
    found = p2p.triage(first.id, criteria=files / "criteria.json")
    facts = {fact.id: fact.value for fact in found.chain.rounds[0].examined.facts}
    assert (found.cause, found.predicted, found.moved_to) == ("motors_too_weak", "recovered", None)
    assert facts["plan.reach"] < 0.2 < 0.8 < facts["robot.strengthen_motors.plan"]

    def pausing(session, event):
        if session.id != first.id and event.kind == "resumed":
            p2p.pause(first.id, wait=False)

    paused = p2p.triage(first.id, repair=True, on_event=pausing)
    assert (paused.recovery, p2p.show(paused.moved_to).status) == (None, "paused")
    repaired, again = (p2p.triage(first.id, repair=True, max_retrains=left) for left in (3, 0))
    assert (repaired.recovery, again.moved_to) == ("recovered", paused.moved_to)
    assert (p2p.show(first.id).iterations, (first.folder / "robot.mjz").read_bytes()) == (1, packed)
    assert p2p.triage(repaired.moved_to, criteria=files / "criteria.json").decision == "hold"
    assert p2p.verify(p2p.export(first.id, format="evidence", out=files / "cart.zip")[0]).ok


def test_a_plug_in_that_breaks_the_learner_is_left_out(files, monkeypatch):
    monkeypatch.setenv("P2P_WORKER_PLUGINS", "tests.triage.plug_in:freeze")

    def with_the_tests(read, memory, stall_seconds, env):
        return Profile(
            (*read, TESTS), memory, stall_seconds=stall_seconds, env=env | {"PYTHONPATH": str(TESTS.parent)}
        )

    monkeypatch.setattr(client, "Profile", with_the_tests)
    diagnosis = p2p.triage(train(files).id, repair=True, criteria=files / "criteria.json")
    assert (diagnosis.causes, diagnosis.recovery) == (["plug_in_breaks_training"], "recovered")


def test_a_term_that_stops_being_finite_is_named_and_zeroed(files):
    counting = 'mem["pushes"] = (mem.get("pushes") + 1) * (s.action[:, 0] > 0.2)'
    late = FORWARD.replace("return {", counting + '\n    return {"root": 0 * (20 - mem["pushes"]).sqrt(), ')
    session = train(files, late, steps=30_000)
    diagnosis = p2p.triage(session.id, repair=True, criteria=files / "criteria.json")
    assert (session.status, diagnosis.cause, diagnosis.term) == ("failed", "reward_not_finite", "root")
    assert diagnosis.recovery == "recovered"


def test_a_missing_library_is_a_fault_of_the_set_up(files, monkeypatch):
    monkeypatch.setenv("P2P_WORKER_PLUGINS", "no_such_library:plug")
    session = train(files)
    diagnosis = p2p.triage(session.id, repair=True)
    assert (diagnosis.cause, diagnosis.area, diagnosis.corrections) == ("set_up_fault", "setup", [])
    assert (p2p.show(session.id).status, p2p.show(session.id).reason) == ("failed", session.reason)


def test_a_worker_that_is_killed_is_tried_again(files):
    source, killed = f"import os\nopen('pid', 'w').write(str(os.getpid()))\n{FORWARD}", []
    (files / "reward.py").write_text(source)

    def kill_once(session, event):
        if event.kind == "progressed" and not killed:
            killed.append(int((session.trial_folder("1.1") / "pid").read_text()))
            os.kill(killed[0], signal.SIGKILL)

    summary = p2p.train(env=ENV, reward=files / "reward.py", steps=8192, ppo=SMALL, on_event=kill_once)
    with Store() as store:
        assert (summary.status, bool(killed), store.events(summary.id, 0, "trial_failed")) == (
            "trained",
            True,
            [],
        )


def test_a_guided_trial_is_retrained_along_its_guide_and_its_reward_is_not_blamed(files, monkeypatch):
    monkeypatch.setattr("p2p.triage_agent.counterfactual.PLAIN", 100)
    monkeypatch.setattr("p2p.triage_agent.counterfactual._is_better", lambda *results: True)
    monkeypatch.setattr("p2p.triage_agent.counterfactual.Counterfactuals._is_promising", lambda *tried: False)
    monkeypatch.setattr("p2p.triage_agent.steps.MOST_DOUBLINGS", 0)
    (files / "guided.py").write_text(EVERYTHING)
    ppo = SMALL | {"learning_rate": 0}
    session = p2p.train(env="Hopper-v5", reward=files / "guided.py", steps=12_000, ppo=ppo, cores=1)
    diagnosis = p2p.triage(session.id, repair=True, max_probes=1)
    first, second = history_of(session).trials.values()
    facts = {fact.id: fact.value for fact in diagnosis.chain.rounds[-1].examined.facts}

    assert diagnosis.causes == ["steps_too_small"]
    assert (second.plan.route, second.candidate.plan) == ("sketch", first.candidate.plan)
    assert (facts["train.action_repeat"], facts["train.guided"]) == (4, 1)
    assert {"term.track_joints", "curriculum.level"} < facts.keys()
    [bundle] = p2p.export(session.id, format="evidence", out=files / "guided.zip")
    assert p2p.verify(bundle).ok
