"""`p2p show --full`: a session's whole record."""

import json

from p2p.cli.text import OUT, plain, plan_lines, print_summary, table
from p2p.llm.agents import history_text
from p2p.llm.agents.history_text import episodes_text
from p2p.store.database import Store
from p2p.store.history import Evaluation
from p2p.store.summary import Summary, summarise_plan
from p2p.triage_agent.report import triage_text


def print_record(summary: Summary, as_json: bool) -> None:
    with Store() as store:
        if as_json:
            log = [{"time": when, **it.model_dump(mode="json")} for _, when, it in store.events(summary.id)]
            print(json.dumps(summary.model_dump(mode="json") | {"events": log}, indent=2))
            return
        history = store.history(summary.id)
    sections = {
        f"Criteria, version {v.version}": f"{v.reason}\n{history_text.criteria_text(v.criteria)}"
        for v in history.versions
    }
    for iteration in history.iterations if history.version else ():
        finalist = iteration.decided and iteration.decided.evaluation
        evidence = _evidence(history.evaluations[finalist], summary) if finalist else []
        sections[f"Iteration {iteration.number}"] = "\n".join(
            [history_text.iteration_text(history, iteration), *evidence]
        )
    if plans := [summarise_plan(history, plan, summary.folder) for plan in history.plans.values()]:
        sections["Plans"] = "\n".join(line.plain for plan in plans for line in plan_lines(plan))
    sections["Lineage"] = history_text.lineage(history, triage_text)
    if shown := episodes_text(history):
        sections["Saved episodes"] = shown
    for title, body in sections.items():
        OUT.rule(plain(title))
        OUT.print(plain(body.strip()), soft_wrap=True)
    if history.calls:
        OUT.rule("Model calls (--json has their text)")
        rows = [
            (
                c.purpose,
                c.model,
                c.input_tokens or "?",
                c.output_tokens or "?",
                "?" if c.cost_usd is None else f"{c.cost_usd:.4f}",
            )
            for c in history.calls
        ]
        OUT.print(table(("for", "model", "tokens in", "out", "USD"), rows))
    OUT.rule()
    print_summary(summary)


def _evidence(evaluation: Evaluation, summary: Summary) -> list[str]:
    lines = []
    for watched in evaluation.watched:
        lines.append(
            f"\nVideo judge, episode {watched.episode}"
            + (f": not run. {watched.error}" if watched.error else "")
        )
        for look in watched.looks:
            lines += [
                f"  {look.question} ({look.request})",
                *(f"    {summary.folder / file}" for file in look.files),
            ]
    return lines + [f"\n{item}" for diagnosed in evaluation.diagnoses for item in diagnosed.evidence]
