"""Runs the speed benchmark and prints its rows. Run nothing else meanwhile."""

import json
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import typer

from p2p.benchmarks.speed import measurements, sessions
from p2p.scheduler.local.slots import usable_cpus

TARGETS = {"HalfCheetah-v5": 3000, "Hopper-v5": 2000, "Walker2d-v5": 2500}
SEEDS, LEAD, OUR_LIMIT = range(3), 10, 300.0
THROUGHPUT_ENVS, THROUGHPUT_SECONDS = ("HalfCheetah-v5", "Ant-v5", "Humanoid-v5"), 12.0
INTENTS = {"HalfCheetah-v5": "run forward"} | dict.fromkeys(
    ("Walker2d-v5", "Ant-v5", "Humanoid-v5"), "walk forward"
)
SUITE_MINUTES, SESSION_MINUTES = 2, 6
CORES = len(usable_cpus())


class Results:
    """Runs measurements side by side, a core each, and keeps them in a file so that a rerun resumes."""

    def __init__(self, path: Path, against: Path | None = None) -> None:
        self._path, self.checkouts = (
            path,
            {"this": sessions.OURS} | ({"other": str(against)} if against else {}),
        )
        self._known: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}

    def of(self, function: Callable[..., Any], calls: Sequence[tuple], at_once: int = CORES) -> list[Any]:
        keys = [f"{function.__name__}{call}" for call in calls]
        with ProcessPoolExecutor(at_once, get_context("spawn"), max_tasks_per_child=1) as pool:
            futures = {
                key: pool.submit(function, *call)
                for key, call in zip(keys, calls, strict=True)
                if key not in self._known
            }
            for key, future in futures.items():
                self._known[key] = future.result()
                self._path.write_text(json.dumps(self._known, indent=1))
        return [self._known[key] for key in keys]


def time_to_return(results: Results) -> None:
    def times(learner: str, limits: dict[str, float], seeds: Sequence[int]) -> dict[str, list[float]]:
        calls = [(learner, env, seed, TARGETS[env], limit) for env, limit in limits.items() for seed in seeds]
        found = dict(zip(calls, results.of(measurements.seconds_to_return, calls), strict=True))
        return {env: [found[call] or math.inf for call in calls if call[1] == env] for env in limits}

    ours = times("ours", dict.fromkeys(reversed(TARGETS), OUR_LIMIT), SEEDS)
    limits = {env: float(math.ceil(LEAD * min(median(seconds), OUR_LIMIT))) for env, seconds in ours.items()}
    zoo = times("zoo", limits, SEEDS[:-1])
    # If two seeds of three have run out of time, so has the median.
    undecided = {env: limit for env, limit in limits.items() if min(zoo[env]) < math.inf}
    for env, last in times("zoo", undecided, SEEDS[-1:]).items():
        zoo[env] += last
    for env, target in TARGETS.items():
        shown = [
            ", ".join("never" if t == math.inf else f"{t:.0f}" for t in side[env]) for side in (ours, zoo)
        ]
        lead = median(zoo[env]) / median(ours[env])
        verdict = f"over {LEAD}" if lead == math.inf else f"{lead:.1f}"
        print(
            f"{env} to {target}: ours {shown[0]} s; Zoo {shown[1]} (stopped at {limits[env]:.0f} s); "
            f"{verdict} times sooner"
        )


def throughput(results: Results) -> None:
    """Each learner gets all the cores, as one process on each."""
    baselines = ["physics", *(["envpool"] if find_spec("envpool") else [])]
    for env in THROUGHPUT_ENVS:
        rates = {
            learner: sum(
                results.of(
                    measurements.steps_per_second,
                    [(learner, env, seed, 1, THROUGHPUT_SECONDS) for seed in range(CORES)],
                )
            )
            for learner in ("ours", *baselines)
        }
        against = "; ".join(
            f"{name} {rates[name]:,.0f} (ours is {rates['ours'] / rates[name]:.2f} of it)"
            for name in baselines
        )
        print(f"{env} steps/s: ours {rates['ours']:,.0f}; {against}")
    if len(baselines) == 1:
        print("EnvPool was not run: `pip install envpool` adds it.")


def rewards(results: Results) -> None:
    """The main job, on one core and then with all of them for the one trial."""
    for threads in dict.fromkeys((1, CORES)):
        calls = [(env, intent, threads, THROUGHPUT_SECONDS) for env, intent in INTENTS.items()]
        for env, (ours, bare) in zip(INTENTS, results.of(measurements.beside_physics, calls, 1), strict=True):
            print(f"{env}, {threads} cores: {ours:,.0f} steps/s, {ours / bare:.0%} of physics ({bare:,.0f})")


def memory(results: Results) -> None:
    calls = [(env, INTENTS[env], 100_000) for env in ("HalfCheetah-v5", "Humanoid-v5")]
    for (env, _, steps), (early, late) in zip(
        calls, results.of(measurements.memory_growth, calls), strict=True
    ):
        print(f"{env} memory: {early:.0f} MB at {steps:,} steps, {late:.0f} MB at {10 * steps:,}")


def suite(results: Results) -> None:
    """Of the intents that every checkout accepts. One that is not passed counts as the slowest."""
    calls = [(checkout, seed, SUITE_MINUTES) for seed in SEEDS for checkout in results.checkouts.values()]
    found = results.of(sessions.quick_suite, calls)
    shared = set.intersection(*map(set, found))
    for index, name in enumerate(results.checkouts):
        runs = found[index :: len(results.checkouts)]
        times = [run[intent] or math.inf for run in runs for intent in shared]
        passes = sum(seconds < math.inf for seconds in times)
        print(
            f"Quick suite, {name} checkout: {passes}/{len(times)} true passes, median {median(times):.1f} s"
        )


def _sessions(results: Results, checkouts: dict[str, str], intent: str, env: str, cores: int) -> None:
    calls = [
        (path, intent, env, seed, cores, SESSION_MINUTES) for seed in SEEDS for path in checkouts.values()
    ]
    found = results.of(sessions.session, calls, CORES if cores == 1 else 1)
    for index, name in enumerate(checkouts):
        runs = found[index :: len(checkouts)]
        shown = ", ".join(f"{run['wall']:.0f} s" + " (no pass)" * (run["status"] != "passed") for run in runs)
        ratio = median(run["seconds"] / run["train_seconds"] for run in runs)
        print(f'"{intent}" on {env}, {cores} cores, {name} checkout: {shown}; {ratio:.2f}x its training')


ROWS: dict[str, Callable[[Results], None]] = {
    "rewards": rewards,
    "memory": memory,
    "suite": suite,
    "demo": lambda results: _sessions(
        results, results.checkouts, "do a backflip", "HalfCheetah-v5", min(CORES, 2)
    ),
    "short": lambda results: _sessions(
        results, results.checkouts, "run backward", "HalfCheetah-v5", min(CORES, 2)
    ),
    "humanoid": lambda results: _sessions(results, {"this": sessions.OURS}, "walk forward", "Humanoid-v5", 1),
    "throughput": throughput,
    "return": time_to_return,
}


def main(
    out: Annotated[Path, typer.Option(help="A folder for the measurements. Those already in it are reused.")],
    row: Annotated[list[str] | None, typer.Option(help=f"Only these: {', '.join(ROWS)}.")] = None,
    against: Annotated[
        Path | None, typer.Option(help="Another checkout of p2p, to run the same sessions on.")
    ] = None,
) -> None:
    if against and not (against / "p2p" / "__main__.py").is_file():
        raise typer.BadParameter(f"{against} is not a checkout of p2p. Make one with `git worktree add`.")
    if unknown := set(row or ()) - ROWS.keys():
        raise typer.BadParameter(f"Unknown row {unknown.pop()!r}. Known: {', '.join(ROWS)}")
    out.mkdir(parents=True, exist_ok=True)
    os.environ |= {
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "P2P_HOME": str(out.resolve() / "store"),
    }
    results = Results(out / "speed.json", against and against.resolve())
    for name in row or ROWS:
        ROWS[name](results)


if __name__ == "__main__":
    typer.run(main)
