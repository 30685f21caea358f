"""Measures a person's robot for the mistakes that model files have, and corrects a copy of it.

Each check does both, so that what is changed is what was measured.
"""

from dataclasses import replace
from pathlib import Path

from p2p.envs.catalog import PACKED, Env
from p2p.envs.mjcf.env import LoadedMjcf
from p2p.envs.mjcf.pack import pack
from p2p.envs.mjcf.setup import TEXT, without_visuals
from p2p.envs.mujoco.model import quiet
from p2p.triage_agent.robot_checks import actuation, geometry, simulation
from p2p.triage_agent.robot_checks.registry import CHECKS, Finding, RobotCopy

__all__ = ["CHECKS", "actuation", "corrected", "findings", "geometry", "simulation"]


def findings(env: Env) -> dict[str, Finding]:
    """By correction. One that leaves a model which MuJoCo refuses is left out."""
    loaded, found = _loaded(env), {}
    for name, function in CHECKS.items():
        try:
            with quiet():
                if finding := function(copy := RobotCopy(loaded)):
                    without_visuals(copy.spec).compile()
                    found[name] = finding
        except ValueError:
            continue
    return found


def corrected(env: Env, correction: str, folder: Path) -> Env:
    """The robot with that correction, packed in `folder`."""
    with quiet():
        finding = CHECKS[correction](copy := RobotCopy(_loaded(env)))
    assert finding is not None
    copy.change(notes=[*copy.setup.notes, f"Changed by triage: {finding.fix}"])
    copy.spec.delete(copy.spec.text(TEXT))
    copy.setup.write_into(copy.spec)
    folder.mkdir(parents=True, exist_ok=True)
    pack(copy.spec, folder / PACKED)
    return replace(env, kwargs={"xml_file": str(folder / PACKED)})


def _loaded(env: Env) -> LoadedMjcf:
    loaded = env.load_model()
    assert isinstance(loaded, LoadedMjcf)
    return loaded
