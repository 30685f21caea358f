"""Isaac Lab's part of `p2p envs`."""

from collections import defaultdict

from p2p.cli import text
from p2p.envs.errors import EnvError
from p2p.envs.isaac import tasks as registry


def tasks() -> list[registry.Task]:
    """A broken installation does not hide the other robots."""
    try:
        return registry.tasks()
    except EnvError as error:
        text.ERR.print(text.plain(f"Isaac Lab's tasks cannot be listed. {error}"), soft_wrap=True)
        return []


def print_tasks() -> None:
    by_problem = defaultdict(list)
    for task in tasks():
        by_problem[task.problem].append(task)
    if drivable := by_problem.pop("", None):
        text.OUT.print()
        text.OUT.print(text.table(("Isaac Lab task", "workflow"), [(t.id, t.workflow) for t in drivable]))
    for problem, refused in by_problem.items():
        text.OUT.print(
            text.plain(f"\nNot usable. {'Each' if refused[1:] else 'It'} {problem}:"), soft_wrap=True
        )
        text.OUT.print(text.plain("\n".join(f"  {task.id}" for task in refused), "dim"), soft_wrap=True)
