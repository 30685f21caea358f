"""Triage as the dashboard has it: where a case stands, and a process that outlives the server to run one."""

import subprocess
import threading
import time
from collections.abc import Sequence

from p2p.api.driving import LOG
from p2p.dashboard import commands
from p2p.dashboard.outcome import Outcome
from p2p.dashboard.views import SessionView
from p2p.errors import InputError
from p2p.store.feed import Feed
from p2p.store.lock import SessionBusy
from p2p.triage_agent.events import Case, PendingFix, Round, TriageDecided, triage_of
from p2p.triage_agent.records import ProbeResult

POLL_SECONDS, STARTING_SECONDS, REFUSED = 0.1, 60, commands.REFUSED
ENDINGS = {
    "recovered": ("Recovered", "good"),
    "not_recovered": ("Not recovered", "bad"),
    "diagnosed": ("Cause found", "warn"),
    "hold": ("Nothing to correct", "good"),
    "inconclusive": ("Inconclusive", "warn"),
}


def is_under_way(session: SessionView, case: Case) -> bool:
    return session.running and case is triage_of(session.history).last and not case.conclusion


def is_current(session: SessionView, case: Case) -> bool:
    """Nothing has been trained since."""
    history = session.history
    if case is not triage_of(history).last or not case.rounds:
        return case is triage_of(history).last and (session.running or not history.iterations)
    round = case.rounds[-1]
    return (round.retrained_in or history.trials[round.examined.trial].iteration) == len(history.iterations)


def question_of(session: SessionView) -> PendingFix | None:
    """The pending correction, if an answer to it would still change anything."""
    pending, case = triage_of(session.history).pending, triage_of(session.history).last
    if not (pending and case and is_current(session, case)) or session.summary.deleted:
        return None
    asks = pending.awaited and case.oversight.approval == "ask"
    return pending if (asks if session.running else not session.history.passed) else None


def outcome_of_case(session: SessionView, case: Case) -> Outcome:
    if conclusion := case.conclusion:
        headline, tone = ENDINGS[conclusion.recovery or conclusion.outcome]
        return Outcome(headline, tone, conclusion.text.removeprefix(f"{headline}. "))
    if not is_under_way(session, case):
        return Outcome("Unfinished", "plain", "Triage was stopped before it finished.")
    if question_of(session):
        return Outcome("Waits for you", "waiting", "Nothing is retrained until you answer.")
    retraining = case.rounds and case.rounds[-1].retrained_in
    return Outcome(
        "Under way", "running", "It is retraining." if retraining else "It is looking for the cause."
    )


def inquiries_of(round: Round) -> list[tuple[TriageDecided, list[ProbeResult]]]:
    """Each decision, with the readings that it led to."""
    inquiries: list[tuple[TriageDecided, list[ProbeResult]]] = []
    for step in round.steps:
        if isinstance(step, TriageDecided):
            inquiries.append((step, []))
        else:
            inquiries[-1][1].append(step.reading)
    return inquiries


def start(feed: Feed, session: SessionView, options: Sequence[str]) -> None:
    """Run `p2p triage`, and return once it has opened its case. Its refusal is raised here."""
    if session.running:
        raise SessionBusy(f"Session {session.id} is running. Pause it first.")
    if session.summary.deleted:
        raise InputError(f"Session {session.id} is deleted. Restore it first.")
    with (session.summary.folder / LOG).open("a+b") as log:
        earlier, after = log.tell(), feed.latest()
        child = subprocess.Popen(
            [*commands.PROGRAM, "triage", session.id, *options],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        waiter = threading.Thread(target=child.wait, daemon=True)  # or it would be left a zombie
        waiter.start()
        deadline = time.monotonic() + STARTING_SECONDS
        while time.monotonic() < deadline:
            waiter.join(POLL_SECONDS)
            ended = child.returncode is not None
            if feed.events(session.id, after, "triage_opened"):
                return
            if ended:
                log.seek(earlier)
                raise commands.failure(child.returncode, log.read().decode(errors="replace"))
