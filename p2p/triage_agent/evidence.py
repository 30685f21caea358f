"""Writes a session's evidence: a zip of its log, its triage and the episodes behind every verdict.

The manifest has each file's SHA-256. The zip's comment has that of every byte before it.
"""

import hashlib
import zipfile
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from p2p.envs.catalog import PACKED
from p2p.errors import InputError
from p2p.scheduler.files import METRICS
from p2p.store.events import StoredEvent
from p2p.store.history import History
from p2p.store.session import Session
from p2p.triage_agent.events import triage_of
from p2p.triage_agent.report import Diagnosis, report
from p2p.workers.errors import require_intact

FORMAT_VERSION = 2
MANIFEST, LOG, CHAIN, ROBOT = "manifest.json", "events.jsonl", "triage.json", "robot.xml"
SEAL_BYTES = 64
CHAINS = TypeAdapter(list[Diagnosis])


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    session: str
    sha256: dict[str, str]


class LogLine(BaseModel):
    time: float
    event: StoredEvent


def evaluations_in(history: History) -> list[str]:
    """Those that triage rests on, and the session's best."""
    results = [round.examined.standing for case in triage_of(history).cases for round in case.rounds]
    ids = [result.evaluation for result in results if result]
    if history.best and history.best.evaluation:
        ids += [batch.id for batch in history.batches(history.evaluations[history.best.evaluation])]
    return list(dict.fromkeys(ids))


def seal_of(path: Path) -> str:
    digest, left = hashlib.sha256(), path.stat().st_size - SEAL_BYTES
    with path.open("rb") as file:
        while left > 0 and (block := file.read(min(left, 1 << 20))):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest()


def write_evidence(session: Session, out: Path) -> None:
    # One reading of the log, so that a running session's bundle agrees with itself.
    events, history = session.store.events(session.id), History()
    for _, time, event in events:
        history.apply(event, time)
    if not (triage_of(history).cases or history.best):
        raise InputError(f"Session {session.id} has no evidence yet. `p2p triage {session.id}` gathers some.")
    lines = [LogLine(time=time, event=event).model_dump_json() + "\n" for _, time, event in events]
    chains = [report(session.id, case) for case in triage_of(history).cases]
    texts = {LOG: "".join(lines).encode(), CHAIN: CHAINS.dump_json(chains, indent=2)}
    files, hashes = _files(session, history), {}
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in (*texts, *files):
            data = texts[name] if name in texts else files[name].read_bytes()
            archive.writestr(name, data)
            hashes[name] = hashlib.sha256(data).hexdigest()
        archive.writestr(MANIFEST, Manifest(session=session.id, sha256=hashes).model_dump_json(indent=2))
        archive.comment = bytes(SEAL_BYTES)
    seal = seal_of(out)
    with out.open("r+b") as file:
        file.seek(-SEAL_BYTES, 2)
        file.write(seal.encode())


def _files(session: Session, history: History) -> dict[str, Path]:
    rounds = [round for case in triage_of(history).cases for round in case.rounds]
    paths = [path for id in evaluations_in(history) for path in (session.policy(id), session.trajectory(id))]
    paths += [session.folder / frame for round in rounds for frame in round.examined.frames]
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f"{missing[0]} is missing, so the evidence would be incomplete.")
    for path in paths:  # or the seal would vouch for a damaged file
        require_intact(path)
    metrics = [session.trial_folder(round.examined.trial) / METRICS for round in rounds]
    # Reward code can write in a trial's folder, and a link there could point to any file of the person's.
    paths += [path for path in metrics if path.is_file() and not path.is_symlink()]
    files = {session.relative(path): path for path in paths}
    if clip := session.env.clip_file:
        files[clip.name] = clip
    if session.env.is_module:  # without its code, which `verify` would not run
        return files | {PACKED: session.env.packed}
    for own_model in session.env.files:
        files[PACKED if session.env.is_own else ROBOT] = own_model
    return files
