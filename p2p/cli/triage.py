"""The commands of triage."""

import os
import sys
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import p2p
from p2p.cli import text
from p2p.cli.options import Json, MaxCost, SessionId
from p2p.errors import InputError
from p2p.triage_agent.events import triage_of

if TYPE_CHECKING:
    from p2p.store.events import Event
    from p2p.store.session import Session
    from p2p.triage_agent.report import Diagnosis


def triage(
    session_id: SessionId,
    repair: Annotated[
        bool, Option("--repair", help="Correct the fault, retrain and evaluate again.")
    ] = False,
    ask: Annotated[bool, Option("--ask", help="Wait for approval of each correction.")] = False,
    intent: Annotated[str | None, Option(help="What a session of `p2p train` was meant to do.")] = None,
    criteria: Annotated[Path | None, Option(help="The same, as a JSON file of criteria.")] = None,
    model: Annotated[
        str | None, Option(help="builtin, gemini:NAME or openai:NAME.", show_default="the session's")
    ] = None,
    vision_model: Annotated[
        str | None, Option(help="The model that is shown frames, or none.", show_default="--model")
    ] = None,
    max_probes: Annotated[int, Option(help="Run at most this many probes.")] = 64,
    max_retrains: Annotated[int, Option(help="Retrain at most this many times.")] = 3,
    max_cost: MaxCost = None,
    as_json: Json = False,
) -> None:
    """Find out why a session's training failed, and repair it."""
    from p2p.cli.live import LiveView

    view = LiveView(text.ERR)

    def on_event(session: "Session", event: "Event") -> None:
        if event.kind != "triage_concluded":  # the report says it
            view.on_event(session, event)
        if ask and sys.stdin.isatty() and event.kind == "stage" and triage_of(session.history).pending:
            _ask_at_the_terminal(session)

    try:
        with nullcontext() if ask else view:  # a live panel would draw over the question
            diagnosis = p2p.triage(
                session_id,
                repair=repair,
                approval="ask" if ask else "auto",
                intent=intent,
                criteria=criteria,
                model=model,
                vision_model=vision_model,
                max_probes=max_probes,
                max_retrains=max_retrains,
                max_cost=max_cost,
                on_event=on_event,
            )
    except KeyboardInterrupt:
        text.ERR.print("Triage was interrupted. Run it again to go on.")
        raise Exit(1) from None
    if as_json:
        print(diagnosis.model_dump_json(indent=2))
    else:
        _print(diagnosis)
    unrepaired = repair and diagnosis.decision != "hold" and diagnosis.recovery != "recovered"
    raise Exit(1 if unrepaired or not diagnosis.chain.conclusion else 0)


def _ask_at_the_terminal(session: "Session") -> None:
    """In the background, since the answer may as well come from another process."""

    def listen() -> None:
        answer = os.read(sys.stdin.fileno(), 1024).strip().lower()
        with suppress(InputError):  # it was answered elsewhere
            p2p.approve(session.id, answer in (b"y", b"yes"))

    if session.history.stage.startswith("Triage waits"):
        text.ERR.print(text.plain("Apply this correction and retrain? [y/N] "), end="")
        threading.Thread(target=listen, daemon=True).start()


def _print(diagnosis: "Diagnosis") -> None:
    style = "green" if diagnosis.decision == "hold" or diagnosis.recovery == "recovered" else "yellow"
    causes = f": {', then '.join(dict.fromkeys(diagnosis.causes))}" if diagnosis.causes else ""
    text.OUT.print(text.plain(f"{diagnosis.decision}{causes}  (session {diagnosis.id})", style))
    rows = [("evidence" * (index == 0), line) for index, line in enumerate(diagnosis.evidence)]
    rows += [("corrected", made.text) for made in diagnosis.corrections]
    rows += [("proposed", diagnosis.proposed.text)] if diagnosis.proposed else []
    text.OUT.print(text.table(("", ""), [(text.plain(name, "dim"), value) for name, value in rows]))
    text.OUT.print(text.plain(diagnosis.summary), soft_wrap=True)


def approve(
    session_id: SessionId,
    decline: Annotated[bool, Option("--decline", help="Turn the correction down.")] = False,
) -> None:
    """Approve the correction that triage has proposed."""
    pending = p2p.approve(session_id, not decline)
    later = "" if pending.awaited or decline else f" `p2p triage {session_id} --repair` applies it."
    line = f"{'Declined' if decline else 'Approved'}: {pending.prescription.text}{later}"
    text.OUT.print(text.plain(line), soft_wrap=True)


def verify(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="A file from `p2p export --format evidence`.")],
    as_json: Json = False,
) -> None:
    """Check an evidence bundle's hashes, and replay it."""
    result = p2p.verify(bundle)
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        text.OUT.print(
            text.table(("", "", ""), [(c.name, text.status(c.status), c.detail) for c in result.checks])
        )
        text.OUT.print(
            text.plain(f"{'Verified' if result.ok else 'Not verified'}. SHA-256 {result.sha256}"),
            soft_wrap=True,
        )
    raise Exit(0 if result.ok else 1)


COMMANDS = (triage, approve, verify)
