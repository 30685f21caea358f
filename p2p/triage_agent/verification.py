"""`p2p verify`: checks a bundle's hashes, then replays its facts, its decisions and its evaluations."""

import errno
import hashlib
import math
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError, computed_field

from p2p.envs.catalog import Env
from p2p.envs.isaac.install import NoIsaacLab
from p2p.envs.robot import Robot
from p2p.envs.trajectory import Trajectory
from p2p.errors import InputError, MachineError, out_of_space, with_remedy
from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.llm.errors import Rejected
from p2p.scheduler.files import METRICS
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.sandbox.confinement import protections
from p2p.store.history import History
from p2p.training.results import POLICY, TRAJECTORY
from p2p.triage_agent.decisions import check_grounds
from p2p.triage_agent.evaluation import by_return
from p2p.triage_agent.events import Case, TriageDecided, TriageProbed, triage_of
from p2p.triage_agent.evidence import (
    FORMAT_VERSION,
    LOG,
    MANIFEST,
    ROBOT,
    SEAL_BYTES,
    LogLine,
    Manifest,
    evaluations_in,
    seal_of,
)
from p2p.triage_agent.facts import read_updates, training_facts
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

MOST_BYTES, MOST_FILES = 4 << 30, 10_000
UNPACK_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    NotImplementedError,
    RuntimeError,
    ValueError,
    OSError,
)
OPENING_STEPS, TOLERANCE = 5, 1e-3
SCORE_TOLERANCE = 0.15
"""Contacts amplify rounding, so on another processor whole episodes agree only on average."""


class BundleCheck(BaseModel):
    name: str
    status: Literal["ok", "failed", "not_run"]
    detail: str

    @classmethod
    def of(cls, name: str, holds: bool, good: str, bad: str) -> "BundleCheck":
        return cls(name=name, status="ok" if holds else "failed", detail=good if holds else bad)


class Verification(BaseModel):
    session: str | None
    sha256: str
    """Of the bundle without its last 64 bytes. A changed bundle can be sealed again, but not to this."""
    checks: list[BundleCheck]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(check.status != "failed" for check in self.checks)


def verify_bundle(
    path: Path, scheduler: Callable[[], AbstractContextManager[LocalScheduler]]
) -> Verification:
    if not path.is_file():
        raise InputError(
            f"{path} is not a file. `p2p export ID --format evidence --out PATH` writes a bundle."
        )
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES >> 30} GB, which is the limit for a bundle.")
    try:
        with path.open("rb") as file:
            start = file.read(2)
            file.seek(max(path.stat().st_size - SEAL_BYTES, 0))
            sealed = file.read() == (digest := seal_of(path)).encode()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if start != b"PK" and not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an evidence bundle. `p2p export ID --format evidence` writes one.")
    checks = [
        BundleCheck.of(
            "seal", sealed, "Every byte is as it was written.", "The file has changed since it was written."
        )
    ]
    with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
        session = None
        try:
            manifest, changed = _unpack(path, Path(scratch))
        except InputError:
            if sealed:
                raise
            checks.append(BundleCheck(name="hashes", status="failed", detail="Its manifest cannot be used."))
        except (*UNPACK_ERRORS, ValidationError) as error:
            if isinstance(error, OSError) and (out_of_space(str(error)) or error.errno == errno.EFBIG):
                raise MachineError(with_remedy(f"{path} cannot be unpacked: {error.strerror}")) from error
            checks.append(
                BundleCheck(name="hashes", status="failed", detail=f"It cannot be unpacked: {error}")
            )
        else:
            session, good = manifest.session, f"All {len(manifest.sha256)} files match the manifest."
            checks.append(
                BundleCheck.of(
                    "hashes", not changed, good, f"Changed, added or missing: {', '.join(changed)}"
                )
            )
            if sealed and not changed:
                checks += _replay(Path(scratch), scheduler)
    return Verification(session=session, sha256=digest, checks=checks)


def _unpack(path: Path, folder: Path) -> tuple[Manifest, list[str]]:
    """Returns the manifest, and the names of the files that disagree with it."""
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if len(members) > MOST_FILES or sum(member.file_size for member in members) > MOST_BYTES:
            raise InputError(f"{path} unpacks to over {MOST_BYTES >> 30} GB or {MOST_FILES:,} files.")
        manifest = Manifest.model_validate_json(archive.read(MANIFEST))
        if manifest.format_version > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer p2p. Upgrade p2p to verify it.")
        found = {}
        for member in members:
            name = PurePosixPath(member.filename)
            if name.is_absolute() or ".." in name.parts:
                raise ValueError(f"{member.filename!r} lies outside the bundle")
            try:
                with Path(archive.extract(member, folder)).open("rb") as file:
                    found[member.filename] = hashlib.file_digest(file, "sha256").hexdigest()
            except (zipfile.BadZipFile, zlib.error):
                found[member.filename] = "damaged"
    names = (found.keys() | manifest.sha256.keys()) - {MANIFEST}
    return manifest, sorted(name for name in names if found.get(name) != manifest.sha256.get(name))


def _env(folder: Path, logged: Env) -> Env:
    """With the bundle's copy of the robot's file, never the one that the log names."""
    if logged.is_own or logged.is_module:
        return logged.kept_in(folder)
    moved = {"xml_file": str(folder / ROBOT)} if logged.files else {}
    return Env(Env.named(logged.id).id, logged.kwargs | moved, logged.conditions).kept_in(folder)


def _replay(
    folder: Path, scheduler: Callable[[], AbstractContextManager[LocalScheduler]]
) -> list[BundleCheck]:
    history = History()
    try:
        for text in (folder / LOG).read_bytes().splitlines():
            line = LogLine.model_validate_json(text)
            history.apply(line.event, line.time)
        env, ids = _env(folder, history.request.environment), evaluations_in(history)
        robot = env.describe()
        if any(Path(name).name != name or name == ".." for name in (*ids, *history.trials)):
            raise ValueError("an id is a path")
        checks = [
            found for case in triage_of(history).cases for found in _check_case(folder, history, robot, case)
        ]
    except NoIsaacLab as error:
        return [BundleCheck(name="replay", status="not_run", detail=str(error))]
    except (ValueError, LookupError, AttributeError, OSError) as error:
        return [BundleCheck(name="log", status="failed", detail=f"The log cannot be replayed: {error}")]
    if env.is_module:
        detail = f"They need the code of {env.id}, and code that a bundle names is never imported."
        return [*checks, BundleCheck(name="evaluations", status="not_run", detail=detail)]
    if not all(p.enforced for p in protections() if p.name in ("files", "network")):
        detail = "This system cannot keep the bundle's code away from your files and the network."
        return [*checks, BundleCheck(name="evaluations", status="not_run", detail=detail)]
    with scheduler() as local:
        for id in ids:
            try:
                checks.append(_check_evaluation(folder, history, JobClient(local, env), id))
            except MachineError:
                raise
            except (JobFailed, ValueError, LookupError, OSError) as error:
                checks.append(BundleCheck(name=f"evaluation {id}", status="failed", detail=str(error)))
    return checks


def _check_case(folder: Path, history: History, robot: Robot, case: Case) -> Iterator[BundleCheck]:
    wrong_facts, refusals, facts, decisions = [], [], 0, 0
    for round in case.rounds:
        examined, trial, readings = round.examined, history.trials[round.examined.trial], []
        updates = read_updates(folder / "trials" / examined.trial / METRICS, examined.steps)
        stated = {fact.id: fact.value for fact in examined.facts}
        for fact in training_facts(updates, trial, robot):
            facts, value = facts + 1, stated.get(fact.id)
            if value is None or not math.isclose(value, fact.value or 0, rel_tol=1e-6, abs_tol=1e-12):
                wrong_facts.append(fact.id)
        for step in round.steps:
            if isinstance(step, TriageProbed):
                readings.append(step.reading)
            elif isinstance(step, TriageDecided):
                decisions += 1
                try:
                    check_grounds(step.decision, examined.facts, readings)
                except Rejected as error:
                    refusals.append(str(error))
        if (round.retrained_in or round.moved_to) and not (
            round.confirmed and round.answer and round.answer.approved
        ):
            refusals.append(f"Round {round.number} retrained without a confirmed and approved correction.")
        if (result := examined.standing) and result.passed != (
            result.report.passed if result.report else by_return("", 0, result.returns).passed
        ):
            refusals.append(f"The verdict of round {round.number} does not follow from its figures.")
    last = case.rounds[-1].examined.standing if case.rounds else None
    moved_to = case.rounds[-1].moved_to if case.rounds else None
    if moved_to:
        detail = f"It was retrained as session {moved_to}, which has evidence of its own."
        yield BundleCheck(name=f"case {case.number} recovery", status="not_run", detail=detail)
    elif case.conclusion and case.conclusion.recovery == "recovered" and not (last and last.passed):
        refusals.append("It claims a recovery that its last evaluation does not show.")
    good, bad = f"{facts} follow from the training figures.", f"These do not follow: {', '.join(wrong_facts)}"
    yield BundleCheck.of(f"case {case.number} facts", not wrong_facts, good, bad)
    good = f"{decisions} pass the host's checks, and the conclusion follows."
    yield BundleCheck.of(f"case {case.number} decisions", not refusals, good, " ".join(refusals))


def _claims(history: History, id: str) -> list[tuple[Criteria, CodeReport]]:
    results = [round.examined.standing for case in triage_of(history).cases for round in case.rounds]
    claims = [(s.criteria, s.report) for s in results if s and s.evaluation == id and s.criteria and s.report]
    reports = history.evaluations[id].reports
    claims += [(history.versions[version - 1].criteria, reports[version]) for version in sorted(reports)[-1:]]
    return [claim for index, claim in enumerate(claims) if claim not in claims[:index]]


def _check_evaluation(folder: Path, history: History, jobs: JobClient, id: str) -> BundleCheck:
    """Runs the policy again from the same seeds, and judges the stored episodes and the new ones."""
    kept, made, source = (
        folder / "evaluations" / id,
        history.evaluations[id].made,
        history.trial_of(id).candidate.source,
    )
    stored, again, name = Trajectory.load(kept / TRAJECTORY), folder / "again" / id, f"evaluation {id}"
    seconds = (stored.arrays["time"].shape[1] - 1) * stored.robot.dt
    jobs.evaluate(again, kept / POLICY, made.seeds, seconds, source, stock=source is None)
    old, new = stored.arrays["qpos"], Trajectory.load(again / TRAJECTORY).arrays["qpos"]
    if old.shape != new.shape or not np.allclose(
        old[:, :OPENING_STEPS], new[:, :OPENING_STEPS], atol=TOLERANCE
    ):
        return BundleCheck(
            name=name, status="failed", detail="The policy does not produce the stored episodes."
        )
    exact = np.array_equal(old, new)
    detail = f"The policy repeats its {len(old)} episodes" + (" exactly." if exact else "' first steps.")
    for criteria, claimed in _claims(history, id):
        report = jobs.judge(criteria, kept / TRAJECTORY)
        if report.passes != claimed.passes or abs(report.score - claimed.score) > TOLERANCE:
            return BundleCheck(
                name=name, status="failed", detail="The stored episodes do not get the stated verdict."
            )
        if (
            not exact
            and abs((score := jobs.judge(criteria, again / TRAJECTORY).score) - report.score)
            > SCORE_TOLERANCE
        ):
            return BundleCheck(
                name=name, status="failed", detail=f"Run again it scores {score:.2f}, not {report.score:.2f}."
            )
        detail += f" {sum(report.passes)} meet the criteria, as stated."
    return BundleCheck(name=name, status="ok", detail=detail)
