"""Prepares every registered Isaac Lab task, or says why not: `python -m p2p.benchmarks.isaac_tasks [ID ...]`.

Preparing one builds it, describes it, steps it with random actions and draws it. A line for each task goes
to stderr as it ends, and a table by outcome to stdout. The exit code is 1 if a task that `p2p envs` lists as
usable fails for any reason but a missing asset.
"""

import re
import sys
from collections import defaultdict

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.envs.isaac import install
from p2p.envs.isaac.tasks import RegisteredTask, tasks

BUILT, MISSING, FAILED = "built", "lacks an asset", "failed"


def outcome(task: RegisteredTask) -> tuple[str, str]:
    """The group that it belongs to, and any detail of its own."""
    if task.problem:
        return task.problem, ""
    try:
        Env(task.id).describe()
    except EnvError as error:
        asset = re.match(r"The asset \S*/(\S+) could not be fetched", str(error))
        return (MISSING, asset[1]) if asset else (FAILED, str(error))
    return BUILT, ""


def main(ids: list[str]) -> int:
    try:
        install.version()
        known = {task.id: task for task in tasks()}
        if unknown := [id for id in ids if id not in known]:
            raise EnvError(f"Isaac Lab has no task {unknown[0]!r}. `p2p envs` lists its tasks.")
    except EnvError as error:
        print(error, file=sys.stderr)
        return 2
    groups = defaultdict(list)
    for id in ids or known:
        group, detail = outcome(known[id])
        print(f"{id}: {group} {detail}".rstrip(), file=sys.stderr, flush=True)
        groups[group].append(f"{id} ({detail})" if detail else id)
    print("| Outcome | Tasks | Ids |\n|---|---|---|")
    for group, members in sorted(groups.items(), key=lambda item: (item[0] != BUILT, -len(item[1]))):
        print(f"| {group} | {len(members)} | {', '.join(members)} |")
    return int(FAILED in groups)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
