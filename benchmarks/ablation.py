"""What racing, the pre-screen and warm starts are each worth: sessions with one switched off, on equal time.

Run it again with the same `--out` to go on after an interruption.
"""

import os
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Annotated

import typer

import p2p
from p2p.store.database import Store
from p2p.store.request import Search
from p2p.store.summary import Summary

# Each needs a revision or varies by seed.
INTENTS = (
    ("HalfCheetah-v5", "do a backflip"),
    ("HalfCheetah-v5", "stand on the front leg"),
    ("Hopper-v5", "jump high and land upright"),
    ("Pusher-v5", "push the object to the goal"),
)
ARMS = {
    "everything": Search(),
    "no racing": Search(racing=False),
    "no pre-screen": Search(prescreen=False),
    "no warm start": Search(warm_start=False),
}
ITERATIONS = 100  # time is the only limit


def session_for(env: str, intent: str, seed: int, search: Search, minutes: float) -> Summary:
    wanted = (env, intent, seed, search, minutes)
    with Store() as store:
        requests = {summary.id: store.history(summary.id).request for summary in store.summaries()}
    for id, request in requests.items():
        if (request.env, request.intent, request.seed, request.search, request.budget.minutes) == wanted:
            return p2p.resume(id)
    return p2p.run(
        intent, env=env, model="builtin", seed=seed, minutes=minutes, iterations=ITERATIONS, **dict(search)
    )


def main(
    out: Annotated[Path, typer.Option(help="The store for its sessions.")],
    minutes: Annotated[float, typer.Option(help="Each session's budget.")] = 5.0,
    seeds: int = 3,
) -> None:
    os.environ["P2P_HOME"] = str(out.resolve())
    results: dict[str, list[Summary]] = {arm: [] for arm in ARMS}
    for seed, (env, intent), arm in product(range(seeds), INTENTS, ARMS):
        summary = session_for(env, intent, seed, ARMS[arm], minutes)
        results[arm].append(summary)
        print(f'{arm}, seed {seed}, "{intent}": {summary.status} after {summary.seconds:.0f} s', flush=True)
    print("\n| Search | Passed | Mean score | Mean seconds | Mean steps |\n|---|---|---|---|---|")
    for arm, runs in results.items():
        scores = [run.score for run in runs if run.score is not None]
        cells = (
            f"{sum(run.passed for run in runs)} of {len(runs)}",
            f"{mean(scores):.2f}" if scores else "none",
            f"{mean(run.seconds for run in runs):.0f}",
            f"{mean(run.env_steps for run in runs):,.0f}",
        )
        print(f"| {arm} | {' | '.join(cells)} |")


if __name__ == "__main__":
    typer.run(main)
