"""An attempt at a pass: a policy that is already chosen, on new episodes, until they settle the matter."""

from p2p.judges.code_judge import CodeReport
from p2p.judges.verdict import BATCH_EPISODES, needs_more
from p2p.runner.run import Run
from p2p.store.history import REPEATED, Evaluation, History
from p2p.workers.errors import JobFailed


def new_episodes(run: Run, policy: Evaluation, id: str, attempt: int = 0, threads: int = 1) -> Evaluation:
    """A scored batch of episodes, from start states that nothing else in the session has met."""
    made = policy.made.model_copy(
        update={"id": id, "seeds": run.seeds(id, BATCH_EPISODES), "attempt": attempt}
    )
    batch = run.evaluate(made, run.session.policy(policy.id), run.history.criteria.seconds, threads)
    run.score(batch)
    return batch


def begin_attempt(run: Run, policy: Evaluation, id: str) -> Evaluation:
    return new_episodes(run, policy, id, run.history.attempts + 1, run.slots)


def settle(run: Run, finalist: Evaluation) -> Evaluation:
    """The first batch of the finalist's verdict by the present criteria, once there are batches enough."""
    history, first = run.history, run.at_full_length(finalist)
    try:
        # Episodes from before the criteria changed can show a failure, but only new ones a pass.
        if run.score(first).passed and not history.attempt_of(first):
            first = begin_attempt(run, first, f"{history.original(first).id}{REPEATED}v{history.version}")
        while attempt := history.attempt_of(first):
            passes = [passed for batch in history.batches(first) for passed in run.score(batch).passes]
            if not needs_more(sum(passes), len(passes), attempt):
                break
            new_episodes(run, first, f"{first.id}-{len(passes) + BATCH_EPISODES}", attempt, run.slots)
    except JobFailed as error:
        if error.kind == "setup" or history.version not in first.reports:
            raise
        run.session.notice(f"{first.id} cannot pass, as further episodes of it failed. {error}")
    return first


def reports_of(history: History, first: Evaluation) -> list[CodeReport]:
    """Of each batch of a verdict."""
    return [batch.report for batch in history.batches(first) if batch.reports]
