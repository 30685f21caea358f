"""Gets the next iteration's rewards from the author, vets them, and plans their trials."""

import itertools
import math
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from p2p.judges.verdict import BATCH_EPISODES, NEAR_MISS
from p2p.llm.agents.author import Author, Draft
from p2p.llm.errors import Rejected
from p2p.loop.planning import failure_text, plan_for
from p2p.loop.prescreen import misranking
from p2p.loop.starts import write_starts
from p2p.runner.episodes import score_episodes
from p2p.runner.recovery import recover_plan
from p2p.runner.run import Run
from p2p.store.events import Candidate, Proposed, Route, TrialPlan
from p2p.store.history import History
from p2p.store.request import BUILTIN
from p2p.training.joined import joined_widths
from p2p.training.presets import AUTHOR_BOUNDS, PPOSettings
from p2p.training.results import TRAJECTORY, DryRun
from p2p.triage_agent.events import triage_of
from p2p.workers.errors import JobFailed

MOST_CANDIDATES, MOST_ENTRANTS = 4, 32
WIDEST_LAYER = 2048
"""As `PPOSettings` allows."""
SHARE_GAP, SCORE_GAP = 0.15, 0.05
"""Smaller differences between two sets of episodes are chance."""
PRESCREEN_RETURNS, PLAN_RETURNS = 2, 2
SENT_BACK = "The pre-screen sent back a reward for iteration {}: it paid more for a worse policy."


def propose(run: Run, author: Author) -> None:
    history = run.history
    candidates = _by_hand(run) or _draft_rewards(run, author)
    run.session.catch_up()
    if any(correction.waiting for correction in history.corrections):
        return  # the drafts are out of date
    candidates = _by_hand(run) or candidates  # an edit may have come while these were drafted
    candidates = [_with_plan(run, candidate) for candidate in candidates]
    number, parent = len(history.iterations) + 1, history.parent.iteration if history.parent else None
    trials = _entrants(run, number, candidates)
    run.session.emit(Proposed(iteration=number, parent=parent, candidates=candidates, trials=trials))


def propose_given_reward(run: Run) -> None:
    """The one trial of `p2p train`."""
    session, request = run.session, run.history.request
    session.stage("Checking the reward")
    dry_run = None if request.reward is None else run.jobs.dry_run(request.reward)
    if dry_run and len(dry_run.constant_terms) == len(dry_run.terms):
        session.notice(
            "No reward term varies under random actions, so the policy may find nothing to learn from."
        )
    candidate = _with_plan(run, Candidate(source=request.reward, dry_run=dry_run))
    if (planned := run.history.plans.get(candidate.plan or "")) and planned.failure:
        instead = "follows the sketch as it was drawn" if planned.sketched else "has only the reward"
        session.notice(f"The plan failed. {planned.failure} Training {instead}.")
    ppo, route = settings_for(run, candidate), _route(run, candidate)
    plan = TrialPlan(id="1.1", candidate=0, seed=request.seed, ppo=ppo, route=route)
    session.emit(Proposed(iteration=1, parent=None, candidates=[candidate], trials=[plan]))


def _draft_rewards(run: Run, author: Author) -> list[Candidate]:
    score_episodes(run.session, run.jobs)
    iterations, vetting = run.history.iterations, RewardChecker(run)
    run.session.stage(
        f"Iteration {len(iterations) + 1}: {'revising' if iterations else 'writing'} the reward"
    )
    count = min(max(run.slots, 2), MOST_CANDIDATES) if run.history.request.search.racing else 1
    drafts = author.rewards(count, vetting.check)
    return [Candidate(**vars(draft), dry_run=vetting.dry_runs[draft.source]) for draft in drafts]


def _with_plan(run: Run, candidate: Candidate) -> Candidate:
    planned = candidate.source and candidate.dry_run and plan_for(run, candidate.source, candidate.dry_run)
    if planned:  # it may be an earlier one
        recover_plan(run, candidate := candidate.model_copy(update={"plan": planned.id}))
    return candidate


def _by_hand(run: Run) -> list[Candidate]:
    if not (edited := run.history.edited):
        return []
    why = "The reward that you gave." if edited.source == run.history.request.reward else "Edited by hand."
    return [Candidate(source=edited.source, edit="by_hand", rationale=why, dry_run=edited.dry_run)]


def settings_for(run: Run, candidate: Candidate, quick: bool = False) -> PPOSettings:
    """Triage's fixes, over the person's settings, over the reward file's, over the robot's preset."""
    from_file = candidate.dry_run.ppo if candidate.dry_run else {}
    return candidate.preset(run.robot).ppo.changed(
        {"quick_physics": quick} | from_file | run.history.request.ppo | triage_of(run.history).ppo
    )


def _routes(run: Run, candidates: list[Candidate]) -> list[tuple[int, Route]]:
    """Each candidate by its own route. If all have a guide, the first also goes without: either may win."""
    routes = [(index, _route(run, candidate)) for index, candidate in enumerate(candidates)]
    # It may be that no term of a sketched reward pays for anything until the sketch has been followed.
    # A motion that was shown is what is wanted, and a policy that only stands outscores its first tries.
    shown = run.robot.clip or run.history.request.references
    unguided = all(route != "reward" for _, route in routes) and not (run.history.iterations or shown)
    return [*routes, (0, "reward")] if unguided else routes


def _route(run: Run, candidate: Candidate) -> Route:
    planned = run.history.plans.get(candidate.plan or "")
    if planned and planned.usable:
        return "plan"
    return "sketch" if planned and planned.sketched else "reward"


def _entrants(run: Run, number: int, candidates: list[Candidate]) -> list[TrialPlan]:
    """Every route warm and cold, chained too if it can be. Further seeds get only cores left idle."""
    history, search, routes = run.history, run.history.request.search, _routes(run, candidates)
    best = _warm_source(history) if search.warm_start else None
    ways = [(*route, False) for route in routes]
    ways += [(i, _route(run, one), True) for i, one in enumerate(candidates) if _can_chain(run, one)]
    kinds: list[tuple[str | None, int, Route, bool]] = [
        (best, *way) for way in ways if best and _inherits(run, best, candidates[way[0]], *way[1:])
    ]
    kinds += [(None, *way) for way in ways]
    starts = [write_starts(run, f"{number}-{i + 1}", candidate) for i, candidate in enumerate(candidates)]
    quick = [candidate.preset(run.robot).quick_search for candidate in candidates]
    exact = any(start and quick[index] for start, index, *_ in kinds) and _needs_true_physics(run, best or "")
    count = (
        min(max(math.ceil(run.slots / run.most_threads), len(kinds)), MOST_ENTRANTS) if search.racing else 1
    )
    return [
        TrialPlan(
            id=f"{number}.{index + 1}",
            candidate=candidate,
            seed=seed,
            ppo=settings_for(run, candidates[candidate], quick[candidate] and not (start and exact)),
            warm_from=start,
            mends=triage_of(history).patches,
            starts=starts[candidate],
            route=route,
            chained=chained,
        )
        for index, (seed, (start, candidate, route, chained)) in enumerate(
            zip(run.seeds(f"trials/{number}", count), itertools.cycle(kinds))
        )
    ]


def _warm_source(history: History) -> str | None:
    """The best policy. Far from a pass, scores miss a curriculum's progress, so then its trial's last."""
    parent = history.parent
    if not (parent and parent.evaluation):
        return None
    trial, made = history.trial_of(parent.evaluation), history.evaluations[parent.evaluation].made
    rungs, far = history.rungs_of(trial), parent.verdict and parent.verdict.score < NEAR_MISS
    if (
        far
        and not history.new_criteria
        and rungs
        and trial.level(rungs[-1].made.rung) > trial.level(made.rung)
    ):
        return rungs[-1].id
    return parent.evaluation


def _can_chain(run: Run, candidate: Candidate) -> bool:
    """A stage starts from stored states, which the simulator must be able to restore."""
    stages = len(candidate.stages)
    wanted = stages > 1 and run.history.request.search.chaining and run.session.env.backend.exact
    wanted = wanted and not run.robot.deployable  # joined networks have no critic of their own inputs
    return wanted and max(joined_widths(settings_for(run, candidate).net_arch, stages)) <= WIDEST_LAYER


def _inherits(run: Run, parent: str, candidate: Candidate, route: Route, chained: bool) -> bool:
    """Whether a network's output would mean to this trial what it meant to that one."""
    trial = run.history.trial_of(parent)
    if trial.plan.chained and not (chained and {*trial.candidate.stages} & {*candidate.stages}):
        return False
    same_actions = trial.candidate.pd == candidate.pd
    return same_actions and (trial.plan.route == "reward") == (route == "reward")


def _needs_true_physics(run: Run, parent: str) -> bool:
    """Whether that policy does better on the cheaper physics, whose errors it has then come to depend on."""
    trial, evaluation = run.history.trial_of(parent), run.history.evaluations[parent]
    if not trial.plan.ppo.quick_physics:
        return True
    criteria, seeds = run.history.criteria, evaluation.made.seeds[:BATCH_EPISODES]
    with tempfile.TemporaryDirectory(prefix="p2p-") as name, suppress(JobFailed):
        folder, policy = Path(name), run.session.policy(parent)
        run.jobs.evaluate(folder, policy, seeds, criteria.seconds, trial.candidate.source, quick=True)
        quick, true = run.jobs.judge(criteria, folder / TRAJECTORY), run.score(evaluation)
        return quick.pass_share > true.pass_share + SHARE_GAP or quick.score > true.score + SCORE_GAP
    return True


class RewardChecker:
    """A reward that fails its dry run never trains. One that fails a later check does, in the end."""

    def __init__(self, run: Run) -> None:
        screens = run.history.request.search.prescreen and not run.robot.clip  # a replay has no tracking
        self._run, self._returns_left = run, PRESCREEN_RETURNS * screens
        self._plan_returns_left = PLAN_RETURNS
        self.dry_runs: dict[str, DryRun] = {}

    def check(self, drafts: Sequence[Draft]) -> None:
        request = self._run.history.request
        if request.model == BUILTIN and request.reward is not None:
            # It is the person's own: an author's limits do not bind it, and nobody would mend it.
            self.dry_runs |= {draft.source: self._run.jobs.dry_run(draft.source) for draft in drafts}
            return
        problems, misranked = [], False
        for index, draft in enumerate(drafts):
            try:
                self._dry_run(draft.source)
                if self._returns_left and (pair := misranking(self._run, draft.source)):
                    problems.append(f"Candidate {index + 1}: {pair}")
                    misranked = True
            except JobFailed as error:
                if error.kind != "code":
                    raise
                problems.append(f"Candidate {index + 1}: {error}")
        self._returns_left -= misranked
        if misranked:
            self._run.session.notice(SENT_BACK.format(len(self._run.history.iterations) + 1))
        if problems := problems or self._plan(drafts):
            raise Rejected("\n".join([*problems, "Send every candidate again, complete."]))

    def _plan(self, drafts: Sequence[Draft]) -> list[str]:
        """What is wrong with their plans, while the author may still be asked to mend them."""
        run, problems = self._run, []
        for index, draft in enumerate(drafts):
            if any(correction.waiting for correction in run.history.corrections):
                return []  # the drafts are out of date
            try:
                planned = plan_for(run, draft.source, self.dry_runs[draft.source])
            except JobFailed as error:
                if error.kind != "code":
                    raise
                return [f"Candidate {index + 1}: {error}"]
            if planned and planned.failure and self._plan_returns_left and not run.control.budget_spent:
                problems.append(f"Candidate {index + 1}: {failure_text(planned)}")
        self._plan_returns_left -= bool(problems)
        return problems

    def _dry_run(self, source: str) -> None:
        result = self.dry_runs.get(source) or self._run.jobs.dry_run(source)
        for name, value in result.ppo.items():
            low, high = AUTHOR_BOUNDS.get(name, (None, None))
            if low is None or high is None or not (isinstance(value, int | float) and low <= value <= high):
                allowed = ", ".join(
                    f"{key} {low:g} to {high:g}" for key, (low, high) in AUTHOR_BOUNDS.items()
                )
                raise JobFailed("code", f"PPO[{name!r}] = {value!r} is not allowed. It may set: {allowed}.")
        if len(result.constant_terms) == len(result.terms):
            raise JobFailed(
                "code", "No term varies at all under random actions, so there is nothing to learn from."
            )
        self.dry_runs[source] = result
