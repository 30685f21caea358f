"""Asks a model for triage's next decision."""

from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING

from p2p.llm.agents.prompts import ask
from p2p.llm.content import Content, Image
from p2p.store.session import Session
from p2p.triage_agent.causes import CAUSES
from p2p.triage_agent.decisions import Situation, check
from p2p.triage_agent.records import Decision, ProbeResult

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

CAPTION = (
    "Stills of the policy in a typical evaluation episode, in reading order. The camera follows the robot, "
    "so read its posture from them, and its travel from the facts."
)
MOST_DECISIONS = 5
"""In a round. After these, the rules finish it."""


def decide(
    client: "ModelClient", session: Session, situation: Situation, key: str, frames: Sequence[str]
) -> Decision:
    pictures: list[Content] = [Image(session.folder / file) for file in frames]
    caption = [CAPTION] * bool(frames)
    return ask(
        client,
        session,
        key,
        Decision,
        lambda decision: check(decision, situation),
        instructions=_instructions(),
        prompt=[*caption, *pictures, _prompt(session, situation)],
    )


def _instructions() -> str:
    causes = (
        f"- {c.name} ({c.area}): {c.text} Probe: {c.probe}. Correction: {c.correction}. {c.how}"
        for c in CAUSES.values()
    )
    template = Template(files(__package__).joinpath("agent.md").read_text("utf-8"))
    return template.substitute(decisions=MOST_DECISIONS, causes="\n".join(causes))


def _reading(reading: ProbeResult) -> str:
    return f"- probe.{reading.probe} confirms {reading.cause or 'nothing'}: {reading.finding}"


def _prompt(session: Session, situation: Situation) -> str:
    history, source = session.history, situation.known.source
    earlier = [
        f"- Round {round.number} corrected {round.prescription.cause}: {round.prescription.text}"
        for round in situation.earlier
        if round.prescription
    ]
    reviser = " The reward has an author, who will correct any fault of it: hold once you confirm one."
    criteria = situation.known.result and situation.known.result.criteria
    wish = history.wish or (criteria.reading if criteria else "")
    sections = {
        "The task": f"Robot: {history.request.env}. Wish: {wish or 'none was stated'}",
        "The reward": f"```python\n{source}\n```" if source else "The environment's own.",
        "Earlier rounds": "\n".join(earlier),
        "Facts": "\n".join(f"- {fact}" for fact in situation.known.facts),
        "Probes so far in this round": "\n".join(map(_reading, situation.readings)) or "None.",
        "Your turn": f"{situation.probes_left} probes are left in all.{reviser * situation.in_loop}",
    }
    return "\n\n".join(f"# {title}\n\n{text}" for title, text in sections.items() if text)
