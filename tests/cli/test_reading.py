"""`p2p run --dry-run` and `p2p skills`."""

import json
import subprocess
import sys

import p2p
from tests.loop.conftest import CRITERIA, ENV

OWN_SKILL = '''
from p2p.reward_templates.skill import skill

@skill("moonwalk", descriptions="It glides.", examples=["moonwalk"], parameters=["glide_length"])
def moonwalk(r):
    """It glides [bold]backward."""
'''


def test_a_dry_run_shows_the_reading_and_leaves_no_session(cli):
    command = ("run", "Do a backflip. Tuck your knees in tight.", "--env", "HalfCheetah", "--dry-run")
    code, out, _ = cli(*command, "--json")
    shown = json.loads(out)
    assert (code, shown["restated"], shown["stages"]) == (0, ["tuck your knees in tight"], [])
    assert "backflip" in shown["reading"] and "flips" in [c["measure"] for c in shown["criteria"]]

    code, out, _ = cli(*command)
    assert code == 0 and shown["reading"] in out and "tuck your knees in tight" in out
    assert p2p.sessions() == []


def test_a_refusal_in_json_has_a_suggestion_that_is_accepted(cli):
    for flags in (["--json"], ["--json", "--dry-run"]):
        code, out, err = cli("run", "walk forward like a pirate", "--env", "Ant", *flags)
        refusal = json.loads(out)
        assert code == 2 and "pirate" in refusal["error"] and "pirate" in err
    assert p2p.preview(refusal["suggestion"], env="Ant").criteria

    code, out, _ = cli("run", "walk forward", "--env", "Ant", "--set", "gamma", "--json")
    assert (code, json.loads(out)["suggestion"]) == (2, None)


def test_a_dry_run_tests_and_shows_a_criteria_file(cli, tmp_path):
    (file := tmp_path / "criteria.json").write_text(json.dumps(CRITERIA))
    command = ("run", "keep the pole balanced", "--env", ENV, "--criteria", file, "--dry-run", "--json")
    code, out, _ = cli(*command)
    assert (code, [c["name"] for c in json.loads(out)["criteria"]]) == (0, ["at_end"])

    file.write_text(json.dumps(CRITERIA | {"criteria": [CRITERIA["criteria"][0] | {"at_least": -5}]}))
    code, out, _ = cli(*command)
    assert code == 2 and "does nothing" in json.loads(out)["error"]
    assert p2p.sessions() == []


def test_skills_are_narrowed_to_the_robot_without_torch():
    command = [sys.executable, "-X", "importtime", "-m", "p2p", "skills", "--env", "Hopper", "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "torch" not in {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    hopper = {skill["name"]: skill for skill in json.loads(result.stdout)}
    everything = {skill.name: skill for skill in p2p.skills()}
    assert "reach" in everything.keys() - hopper.keys()
    assert set() < set(hopper["roll"]["examples"]) < set(everything["roll"].examples)  # none to the side


def test_a_persons_own_skill_is_listed_and_a_bad_folder_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_SKILLS", str(folder := tmp_path / "mine"))
    code, _, err = cli("skills")
    assert code == 2 and str(folder) in err

    folder.mkdir()
    (folder / "moonwalk.py").write_text(OWN_SKILL)
    code, out, _ = cli("skills")
    assert code == 0 and "It glides [bold]backward." in out and "glide length" in out


def test_a_dry_run_says_when_a_clips_frame_rate_is_assumed(cli, tmp_path):
    rows = [f"{step / 100},0,0.53,0,0,0,1" + ",0,0.9,0,-0.9,0,-0.9,0,0.9" for step in range(40)]
    (file := tmp_path / "slide.csv").write_text("\n".join(rows))
    code, out, err = cli("run", "--motion", file, "--env", "Ant", "--dry-run", "--json")
    assert code == 0, err
    assert any("30" in note and "--motion-fps" in note for note in json.loads(out)["notes"])
