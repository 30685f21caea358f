"""Follows a running session: a line for each milestone and, on a terminal, a live panel below them."""

import time

from rich.console import Console, Group, RenderableType
from rich.progress_bar import ProgressBar

from p2p.cli import text
from p2p.cli.ticker import Ticker
from p2p.judges.verdict import decide_verdict
from p2p.store import events as ev
from p2p.store.history import History, Trial
from p2p.store.session import Session
from p2p.store.steering import Steered
from p2p.store.summary import route_text, summarise_plan
from p2p.triage_agent.events import as_triage_event
from p2p.triage_agent.report import narrate

# Without a terminal, a long stretch of training still shows signs of life this often.
QUIET_SECONDS = 15.0


class LiveView(Ticker):
    def __init__(self, console: Console) -> None:
        self.session: Session | None = None
        self.ran, self._last_event = False, time.monotonic()
        super().__init__(console)

    def on_event(self, session: Session, event: ev.Event) -> None:
        self.session, self._last_event, history = session, time.monotonic(), session.history
        match event:
            case ev.Started() | ev.Resumed():
                self.ran = True
                author = f", written by {history.request.model}" * (history.request.kind == "run")
                self._say(f"Session {session.id} on {history.request.env}{author}", "bold")
            case ev.Notice():
                self._say(event.text, "yellow")
            case Steered():
                self._say(f"Correction: {event.text}", "bold")
            case ev.CorrectionRefused():
                self._say(f"The correction was not used. {event.reason}", "yellow")
            case ev.CriteriaFrozen():
                change = (
                    "Understood as"
                    if event.correction
                    else "Criteria changed"
                    if event.by_person
                    else "Criteria repaired"
                )
                criteria = history.versions[event.version - 1].criteria
                self._say(f"{change}: {event.reason}" if event.reason else f"Read as: {criteria.reading}")
                self._console.print(text.criteria_table(criteria))
            case ev.Planned():
                for shown in text.plan_lines(summarise_plan(history, event, session.folder)):
                    self._print(shown)
                if history.request.kind == "run" and len(history.plans) == 1:
                    self._say(f'  Not what you meant? p2p steer {session.id} "..."', "dim")
            case ev.Proposed():
                for candidate in event.candidates:
                    if candidate.rationale:
                        self._say(f"Iteration {event.iteration}, {candidate.edit}: {candidate.rationale}")
                for trial in event.trials:
                    start = "warm start" if trial.warm_from else "from scratch"
                    self._say(f"  trial {trial.id}: {route_text(trial)}, {start}", "dim")
            case ev.Scored(report=report) if (made := history.evaluations[event.evaluation].made).trial:
                passes = f"{sum(report.passes)} of {len(report.passes)} episodes pass"
                self._say(
                    f"  trial {made.trial} at {made.trained_steps:,} steps: {report.score:.2f}, {passes}",
                    "dim",
                )
            case ev.Trained(rung=1) if event.reached.ran_on:
                self._say(f"  trial {event.trial} trains on {event.reached.ran_on}", "dim")
            case ev.TrialFailed():
                self._say(f"  trial {event.trial} failed: {event.message}", "red")
            case ev.Diagnosed():
                self._say(f"The judges disagreed ({event.finding.replace('_', ' ')}): {event.diagnosis}")
            case ev.Decided(verdict=verdict) if verdict:
                result = verdict.shortfall or "It passes."
                self._say(f"Iteration {event.iteration} scores {verdict.score:.2f}. {result}")
            case _ if step := as_triage_event(event):
                for line in narrate(step):
                    self._say(line)
            case ev.Activity() if not self._console.is_terminal:
                self._say(event.text)
            case ev.Progressed() if self._silent_for(QUIET_SECONDS):
                self._say(
                    f"  trial {event.trial}: "
                    + ", ".join(_progress(history, history.trials[event.trial])[1:])
                )

    def _say(self, line: str, style: str = "") -> None:
        self._print(text.plain(line, style))

    def _panel(self) -> RenderableType:
        if self.session is None:
            return text.plain("Starting", "dim")
        history = self.session.history
        elapsed, minutes = (
            history.running_seconds + time.monotonic() - self._last_event,
            history.request.budget.minutes,
        )
        clock = text.duration(elapsed) + (
            f", at most {text.duration(max(minutes * 60 - elapsed, 0))} left" if minutes else ""
        )
        parts: list[RenderableType] = ["", text.plain(f"{history.stage}  [{clock}]", "bold")]
        if history.iterations and not history.iterations[-1].decided:
            trials = history.iterations[-1].trials
            rows = []
            for trial in (trial for trial in trials if trial.updates and not trial.failure):
                share, *figures = _progress(history, trial)
                bar = ProgressBar(1.0, float(share), width=12)
                rows.append((f"trial {trial.plan.id}", bar, *figures))
            parts.append(text.table([""] * 6, rows))
            if judged := [
                e.report
                for trial in trials
                for e in history.rungs_of(trial)[-1:]
                if history.version in e.reports
            ]:
                leader = max(judged, key=lambda report: report.score)
                parts.append(text.verdict_table(decide_verdict(history.criteria, [leader])))
        return Group(*parts)


def _progress(history: History, trial: Trial) -> tuple[float, str, str, str, str]:
    """The share done of this stretch of training, and its steps, rate, time left and route."""
    reached, level = trial.reached, trial.updates[-1].lesson
    rate = reached.steps / max(reached.seconds, 1e-9)
    if trial.goal_steps:
        start = max((mark.steps for mark in trial.rungs.values() if mark.steps < trial.goal_steps), default=0)
        share, left = (
            (reached.steps - start) / (trial.goal_steps - start),
            (trial.goal_steps - reached.steps) / rate,
        )
    else:
        seconds = history.request.seconds or reached.seconds
        share, left = reached.seconds / seconds, seconds - reached.seconds
    return (
        min(share, 1.0),
        f"{reached.steps:,} steps",
        f"{rate:,.0f}/s",
        f"{text.duration(max(left, 0))} left",
        route_text(trial.plan) + ("" if level is None else f", curriculum {level:.0%}"),
    )
