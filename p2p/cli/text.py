"""Results as text for a terminal."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import Progress
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from p2p.api.start import Preview
    from p2p.envs.robot import Robot
    from p2p.health import Check
    from p2p.inputs.skill_list import SkillSummary
    from p2p.judges.criteria import Criteria
    from p2p.judges.verdict import Verdict
    from p2p.store.listing import Listed
    from p2p.store.summary import PlanSummary, Summary
    from p2p.training.results import DryRun

OUT, ERR = Console(highlight=False), Console(stderr=True, highlight=False)
STYLES = dict.fromkeys(("passed", "trained", "met", "ok"), "green") | dict.fromkeys(
    ("failed", "not_met", "error"), "red"
)
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(value: object, style: str = "") -> Text:
    """Text from people and models is never read as markup or as terminal escapes."""
    return Text(CONTROL_CHARACTERS.sub("\ufffd", str(value)), style)


def status(word: str) -> Text:
    return plain(word.replace("_", " "), STYLES.get(word, "yellow"))


def duration(seconds: float) -> str:
    return f"{round(seconds) // 60}:{round(seconds) % 60:02}"


def cost(usd: float | None) -> str:
    return "an unknown cost" if usd is None else f"${usd:.2f}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    result = Table(box=None, show_header=any(headers), header_style="dim", padding=(0, 1), pad_edge=False)
    for header in headers:
        result.add_column(header, overflow="fold")
    for row in rows:
        result.add_row(*(cell if hasattr(cell, "__rich_console__") else plain(cell) for cell in row))
    return result


def criteria_table(criteria: "Criteria") -> Table:
    rows = [(c.name, c.sentence + " (optional)" * (not c.required), c.goal()) for c in criteria.criteria]
    return table(("criterion", "", "needs"), rows)


def verdict_table(verdict: "Verdict") -> Table:
    rows = []
    for f in verdict.findings:
        measured = ("", "") if f.episodes_met is None else (f.reading, f"{f.episodes_met}/{verdict.episodes}")
        seen = [status(f.video.rating) if f.video else ""] * verdict.video_judged
        misses = f"{f.missed_values.text(f.unit) if f.missed_values else ''} {f.when}".strip()
        claim = f.sentence + " (optional)" * (not f.required) + f"\nMisses: {misses}" * bool(misses)
        rows.append((claim, status(f.status), *measured, f.goal, *seen))
    return table(("criterion", "", "median", "episodes", "needs", *["video"] * verdict.video_judged), rows)


def plan_lines(plan: "PlanSummary") -> list[Text]:
    lines = [plain(f"{plan.title}, not a policy. {plan.caveat}")]
    if plan.failure:
        lines.append(plain(f"  It failed. {plan.failure} {plan.sequel}", "yellow"))
    lines += [
        Text.assemble(plain(f"  {m.name}: {m.reading}, "), status("met" if m.met else "not_met"))
        for m in plan.measured
    ]
    lines += [plain(f"  {problem}", "dim") for problem in plan.problems]
    return lines + [plain(f"  Watch it: {plan.video}")] * bool(plan.video)


def print_summary(summary: "Summary") -> None:
    title = summary.heading or "training"
    OUT.print(
        Text.assemble(status(summary.status), plain(f"  {title}  ({summary.env}, session {summary.id})"))
    )
    rows: list[tuple[str, object]] = [("reason", summary.reason), ("read as", summary.reading)]
    if verdict := summary.verdict:
        OUT.print(verdict_table(verdict), "")
        rows += [("stage", stage.text) for stage in verdict.stages]
        rows += [
            ("episodes", f"{verdict.evidence} {'' if summary.overruled else verdict.shortfall}".strip()),
            ("score", f"{verdict.score:.2f}, in iteration {summary.best_iteration} of {summary.iterations}"),
            (
                "video judge",
                f"veto: {verdict.veto}" if verdict.veto else "no veto" if verdict.video_judged else "not run",
            ),
        ]
    elif summary.score is not None:
        rows.append(("return", f"{summary.score:.1f}, the mean of {len(summary.evaluation_seeds)} episodes"))
    rows.append(("route", summary.route))
    rows.append(("trained on", "; ".join(dict.fromkeys(summary.ran_on.values()))))
    if word := summary.overruled:
        rows.append(("overruled", f"You ruled it a {'pass' if word.passed else 'fail'}. {word.note}"))
    rows += [
        (f"correction {c.number}", Text.assemble(status(c.state), plain(f'  "{c.text}"  {c.reading}')))
        for c in summary.corrections
    ]
    if verdicts := [episode.passed for episode in summary.saved_episodes]:
        takeovers = sum(episode.takeovers for episode in summary.saved_episodes)
        marks = f"{verdicts.count(True)} marked pass and {verdicts.count(False)} fail"
        rows.append(("console", f"{len(verdicts)} saved episodes, with {takeovers} takeovers; {marks}"))
    rows += [("warning", flag.evidence) for flag in summary.flags] + [
        ("note", notice) for notice in summary.notices
    ]
    rows.append(
        ("spent", f"{summary.env_steps:,} steps, {duration(summary.seconds)} and {cost(summary.cost_usd)}")
    )
    OUT.print(table(("", ""), [(plain(name, "dim"), value) for name, value in rows if value]))
    for plan in summary.plans:
        # Beside a policy, only the plans for the iteration to come are news.
        if not summary.best_iteration or plan.iteration > summary.iterations:
            OUT.print(*plan_lines(plan), sep="\n", soft_wrap=True)
    if summary.video:
        OUT.print(plain(f"Video: {summary.video}"), soft_wrap=True)
    if summary.best_iteration:
        exports = ("deploy --out policy", "robustness --out robustness.md")
        for export in exports if summary.deployable else ("onnx --out policy.onnx",):
            OUT.print(plain(f"Export: p2p export {summary.id} --format {export}"), soft_wrap=True)
    if summary.status in ("interrupted", "paused"):
        OUT.print(plain(f"Go on: p2p resume {summary.id}"))
    if summary.verdict and summary.verdict.awaits_video:
        OUT.print(plain(f"Or judge by physics alone: p2p resume {summary.id} --vision-model none"))


def print_sessions(sessions: Sequence["Listed"]) -> None:
    """It lays out its own columns, since a `Table` takes half a millisecond a row."""
    if not sessions:
        OUT.print(plain('No sessions yet. Try: p2p run "do a backflip" --env HalfCheetah-v5'))
        return
    header = ("id", "started", "status", "score", "robot", "intent")
    rows = [
        (
            s.id,
            f"{datetime.fromisoformat(s.created).astimezone():%m-%d %H:%M}",
            s.status.replace("_", " "),
            "" if s.score is None else f"{s.score:.2f}",
            _one_line(s.env.removesuffix("-v5")),
            _one_line(s.heading or "(train)"),
        )
        for s in sessions
    ]
    widths = [max(map(cell_len, column)) + 2 for column in list(zip(header, *rows, strict=True))[:-1]]
    room = max(OUT.width - sum(widths), 20)

    def line(row: Sequence[str], row_style: Style | None, status_style: Style | None) -> Iterator[Segment]:
        cells = [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)]
        last = row[-1] if cell_len(row[-1]) <= room else f"{set_cell_size(row[-1], room - 1)}…"
        yield Segment("".join(cells[:2]), row_style)
        yield Segment(cells[2], status_style)
        yield Segment("".join([*cells[3:], last, "\n"]), row_style)

    segments = list(line(header, Style(dim=True), Style(dim=True)))
    for session, row in zip(sessions, rows, strict=True):
        segments += line(row, None, Style.parse(STYLES.get(session.status, "yellow")))
    OUT.print(Segments(segments), crop=False)


def _one_line(words: str) -> str:
    return CONTROL_CHARACTERS.sub("\ufffd", " ".join(words.split()))


def print_preview(preview: "Preview") -> None:
    OUT.print(plain(f"Read as: {preview.reading}"), soft_wrap=True)
    for clause in preview.restated:
        OUT.print(plain(f'Taken to say what it does anyway: "{clause}"'), soft_wrap=True)
    for note in preview.notes:
        OUT.print(plain(note, "yellow"), soft_wrap=True)
    OUT.print(criteria_table(preview))
    amount = "an unknown amount" if preview.cost_usd is None else f"${preview.cost_usd:.4f}"
    paid = f" Asking the model cost {amount}." * (preview.cost_usd != 0)
    OUT.print(plain(f"Judged on episodes of {preview.seconds:g} s. Nothing was trained.{paid}", "dim"))


def print_skills(skills: Sequence["SkillSummary"]) -> None:
    rows: list[tuple[object, ...]] = []
    for skill in skills:
        facts = {
            "say": "; ".join(f'"{example}"' for example in skill.examples),
            "passes": skill.about,
            "takes": ", ".join(skill.parameters),
            "passed on": ", ".join(skill.passed_on) or "no robot yet",
        }
        for index, (label, words) in enumerate(fact for fact in facts.items() if fact[1]):
            rows.append(
                (plain(skill.name.replace("_", " ") * (not index), "bold"), plain(label, "dim"), words)
            )
        rows.append(())
    OUT.print(table(("", "", ""), rows))


def print_dry_run(result: "DryRun") -> None:
    OUT.print(
        Text.assemble(
            status("ok"), f"  Episodes of {result.episode_seconds:g} s. Per step, under random actions:"
        )
    )
    rows = [
        (
            name,
            *(f"{value:.3g}" for value in (s.mean, s.std, s.min, s.max)),
            "never varies" * (s.min == s.max),
        )
        for name, s in result.terms.items()
    ]
    OUT.print(table(("term", "mean", "std", "min", "max", ""), rows))
    if result.inputs:
        OUT.print(
            plain("observe adds: " + ", ".join(f"{name} ({size})" for name, size in result.inputs.items()))
        )


def print_robots(robots: Sequence["Robot"]) -> None:
    rows = [
        (r.id, len(r.actuators), len(r.feet), f"{r.dt:g} s", ", ".join(r.freedoms) or "fixed base")
        for r in robots
    ]
    OUT.print(table(("robot", "actions", "feet", "step", "free in"), rows))


def print_checks(checks: Sequence["Check"]) -> None:
    OUT.print(table(("", "", ""), [(check.name, status(check.status), check.detail) for check in checks]))


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the work done and its total. The bar appears at its first call."""
    with Progress(console=ERR, transient=True, disable=not ERR.is_terminal) as bar:
        task = bar.add_task(title, visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)
