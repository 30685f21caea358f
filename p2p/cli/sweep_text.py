"""Sweeps as text for a terminal, while they run and when they are done."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console, Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.text import Text

from p2p.cli import text
from p2p.cli.ticker import Ticker
from p2p.sweeps.rates import OUTCOMES, PASSES, Effort, Row, Tally
from p2p.sweeps.record import OPEN
from p2p.sweeps.results import Sweep

# Without a terminal, a long case still shows signs of life this often.
QUIET_SECONDS = 60.0
PROBLEMS = ("false_pass", "miss", "crashed", "unavailable", "interrupted")
MOST_PROBLEMS = 20


class SweepProgress(Ticker):
    """A line for each case that ends and, on a terminal, a live panel below them."""

    def __init__(self, console: Console) -> None:
        self.sweep: Sweep | None = None
        super().__init__(console)

    def show(self, sweep: Sweep) -> None:
        before, self.sweep = self.sweep, sweep
        if before is None:
            self._print(text.plain(f"Sweep {sweep.id} of {sweep.name}: {_progress(sweep)}", "bold"))
            if sweep.warning:
                self._print(text.plain(sweep.warning, "yellow"))
            return
        pairs = zip(sweep.cases, before.cases, strict=True)
        for row in (row for row, was in pairs if row.status != was.status and row.status not in OPEN):
            if row.session or row.status not in ("gated", "capped"):
                self._print(
                    Text.assemble(_outcome(row), text.plain(f"  {_case(sweep, row)}  [{_progress(sweep)}]"))
                )
        if self._silent_for(QUIET_SECONDS):
            running = "; ".join(_case(sweep, row) for row in sweep.cases if row.status == "running")
            self._print(text.plain(f"running  {running}  [{_progress(sweep)}]"))

    def _panel(self) -> RenderableType:
        if (sweep := self.sweep) is None:
            return ""
        running = [
            text.plain(f"  {_case(sweep, row)}", "dim") for row in sweep.cases if row.status == "running"
        ]
        bar = ProgressBar(sweep.total.cases, sweep.total.done, width=30)
        return Group(text.table(("", ""), [(bar, _progress(sweep))]), *running[:12])


def print_sweep(sweep: Sweep, as_json: bool) -> None:
    if as_json:
        print(sweep.model_dump_json(indent=2))
    elif sweep.status == "planned":
        _print_plan(sweep)
    else:
        _print_results(sweep)


def print_sweeps(sweeps: Sequence[Sweep]) -> None:
    rows = [
        (
            s.id,
            f"{s.created.astimezone():%m-%d %H:%M}",
            _status(s),
            f"{s.total.done}/{s.total.cases}",
            f"{s.total.passed}{_unchecked(s.total)}" if s.total.passed else "",
            f"{s.name} ({s.budget})",
        )
        for s in sweeps
    ]
    headers, empty = (
        ("id", "started", "status", "cases", "passed", "suite"),
        "No sweeps yet. Try: p2p bench quick",
    )
    text.OUT.print(text.table(headers, rows) if rows else text.plain(empty))


def _print_plan(sweep: Sweep) -> None:
    intents = list({row.line: row for row in sweep.cases}.values())
    staged = len(sweep.by["stage"]) > 1
    headers = (*["stage"] * staged, "line", "env_id", "instruction", "category", "difficulty", "reference")
    rows = [
        (
            *[r.stage] * staged,
            r.line,
            f"{r.robot} {r.options}".strip(),
            r.instruction,
            r.category,
            r.difficulty,
            "yes" if r.has_reference else "no",
        )
        for r in intents
    ]
    text.OUT.print(text.table(headers, rows))
    lines = [
        f"Cases: {sweep.total.cases:,}. Intents: {len(intents):,}. "
        f"Seeds: {', '.join(map(str, sweep.seeds))}. Models and budgets: {'; '.join(sweep.arms)}."
    ]
    counts = Counter(row.key for row in intents)
    if repeated := [str(row.line) for row in intents if counts[row.key] > 1]:
        lines.append(f"These lines repeat one another, and each would run: {', '.join(repeated)}.")
    lines += [sweep.warning] * bool(sweep.warning)
    if sweep.id:
        lines.append(f"This is sweep {sweep.id}, which has {sweep.total.done:,} of them done.")
    text.OUT.print(text.plain("\n".join([*lines, "Nothing was run."])), soft_wrap=True)


def _print_results(sweep: Sweep) -> None:
    total, out = sweep.total, text.OUT
    out.print(
        Text.assemble(_status(sweep), text.plain(f"  {sweep.name}  (sweep {sweep.id}, {_progress(sweep)})"))
    )
    checked_passes = (false := total.outcomes["false_pass"]) + total.outcomes["true_pass"]
    counts = (f"{OUTCOMES[name][0].lower()}: {count}" for name, count in total.outcomes.items() if count)
    rows = [
        ("reason", sweep.reason),
        (total.rate_name, total.passed),
        ("of those accepted", total.outcomes["refused"] and total.passed_accepted),
        ("of those checked", total.basis == "mixed" and total.true_pass),
        ("reference checks", total.passed and _checks(total)),
        ("said passed", total.basis != "sessions" and total.said_passed),
        ("cases", "; ".join(counts)),
        ("false passes", checked_passes and f"{false} of {checked_passes} checked"),
        ("median pass", _effort(total.to_pass)),
        ("all, per pass", _effort(total.per_pass)),
        ("spent", _effort(total.spent.model_copy(update={"seconds": sweep.seconds}))),
    ]
    out.print(text.table(("", ""), [(text.plain(name, "dim"), value) for name, value in rows if value]))
    for grouping, groups in sweep.by.items():
        if len(groups) > 1 and total.said_passed:
            headers = (grouping, total.rate_name, "of those accepted")
            out.print("", text.table(headers, [_rates(group, total) for group in groups]))
    for remark in sweep.remarks:
        out.print(text.plain(remark, "yellow"), soft_wrap=True)
    if problems := [row for row in sweep.cases if row.outcome in PROBLEMS or row.reference == "error"]:
        out.print()
        for row in problems[:MOST_PROBLEMS]:
            why = " ".join(row.reference_reasons) or row.reason
            out.print(
                Text.assemble(_outcome(row), text.plain(f"  {_case(sweep, row)}. {why}")), soft_wrap=True
            )
        if more := problems[MOST_PROBLEMS:]:
            out.print(f"The report has {len(more):,} more like these.")
    out.print(text.plain(f"Results: {sweep.out}/report.html, results.json and results.csv"), soft_wrap=True)
    if sweep.status != "running" and (not sweep.ok or sweep.unfinished):
        change = {"capped": " --max-cost USD", "gated": " --gate 0"}.get(sweep.status, "")
        out.print(text.plain(f"Go on: p2p bench --resume {sweep.id}{change}"))


def _rates(group: Tally, total: Tally) -> tuple[object, ...]:
    rate = f"{group.passed}{_unchecked(group) * (total.basis == 'mixed')}" if group.passed else "not measured"
    return group.name or "(none)", rate, group.passed_accepted or ""


def _unchecked(group: Tally) -> str:
    return f", {group.unchecked} unchecked" if group.unchecked else ""


def _checks(total: Tally) -> str:
    if total.basis == "sessions":
        return "none, so the true pass rate is not known"
    return f"none for {total.unchecked} of these, which count by their sessions' word" * bool(total.unchecked)


def _progress(sweep: Sweep) -> str:
    left = f", about {_span(sweep.seconds_left)} left" if sweep.seconds_left else ""
    cost = f", ${cost_usd:.2f}" if (cost_usd := sweep.total.spent.cost_usd) else ""
    return f"{sweep.total.done:,} of {sweep.total.cases:,} done{cost}{left}"


def _case(sweep: Sweep, row: Row) -> str:
    facts = [row.robot, *[row.arm] * (len(sweep.arms) > 1), *[f"seed {row.seed}"] * (len(sweep.seeds) > 1)]
    facts += [row.options] * bool(row.options) + [f"session {row.session}"] * bool(row.session)
    return f"{row.instruction} ({', '.join(facts)})"


def _outcome(row: Row) -> Text:
    style = (
        "green" if row.outcome in PASSES else "red" if row.outcome in ("false_pass", "crashed") else "yellow"
    )
    return text.plain(OUTCOMES[row.outcome][0].lower(), style)


def _status(sweep: Sweep) -> Text:
    return text.plain(sweep.status, "green" if sweep.ok else "yellow")


def _effort(effort: Effort | None) -> str:
    if effort is None:
        return ""
    return f"{_span(effort.seconds)}, {effort.env_steps:,} steps and {text.cost(effort.cost_usd)}"


def _span(seconds: float) -> str:
    minutes = round(seconds / 60)
    return (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{minutes} min"
        if minutes < 120
        else f"{minutes / 60:.1f} h"
    )
