"""Tests criteria on robots that do nothing useful, and freezes them."""

from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.judges.criteria import Criteria
from p2p.llm.agents.author import Author
from p2p.llm.errors import Rejected
from p2p.reward_templates.hardware import LIMITS
from p2p.runner.episodes import judge_episode
from p2p.runner.run import Run
from p2p.store.events import CriteriaFrozen, Evaluated
from p2p.store.history import null_id
from p2p.workers.errors import JobFailed

NULL_POLICIES = {"do-nothing": "does nothing", "random": "acts at random"}
NULL_EPISODES = 8
# A target may happen to appear right at an idle arm's fingertip.
LUCKY_EPISODES = 1


def write_criteria(run: Run, author: Author) -> None:
    run.session.stage("Writing the criteria")
    if criteria := run.history.request.criteria:
        try:
            check_criteria(run, criteria)
        except Rejected as error:
            raise InputError(f"The criteria file cannot be used. {error}") from error
    else:
        criteria = author.criteria(lambda draft: check_criteria(run, draft))
    run.session.emit(CriteriaFrozen(version=1, criteria=with_hardware_limits(run.robot, criteria)))


def with_hardware_limits(robot: Robot, criteria: Criteria) -> Criteria:
    """A deployable robot's verdict includes them. Criteria that require such a measure keep their own."""
    measured = {criterion.measure for criterion in criteria.criteria if criterion.required}
    if not (lacking := [limit for limit in LIMITS if robot.deployable and limit["measure"] not in measured]):
        return criteria
    kept = [c for c in criteria.criteria if c.name not in [limit["name"] for limit in lacking]]
    return Criteria(**dict(criteria) | {"criteria": [*kept, *lacking]})


def check_criteria(run: Run, criteria: Criteria) -> None:
    """Raises `Rejected` if their code fails, if nobody could judge them, or if a null rollout passes."""
    unmeasured = [c.name for c in criteria.criteria if c.required and not c.measure]
    if unmeasured and not (run.history.request.vision_model and run.renders.back_end):
        raise Rejected(
            f"There is no video judge, so these need a measure, or `required` false: {', '.join(unmeasured)}."
        )
    last = max(criteria.looks_until(c) for c in criteria.criteria if c.required)
    if criteria.seconds - last > run.robot.dt and criteria.stages:
        raise Rejected(
            "No required criterion looks at the end of the episode. Add one with no `stage`, or one in a "
            "last stage that has neither `until` nor `seconds`, and leave its `end` empty."
        )
    if criteria.seconds - last > run.robot.dt:
        raise Rejected(
            f"Episodes last {criteria.seconds:g} s, but no required criterion looks past {last:g} s. "
            "Leave `end` empty in those that run to the end, or shorten the episode."
        )
    problems: dict[str, str] = {}

    def test(policy: str) -> None:
        made = Evaluated(
            id=null_id(policy, criteria.seconds), trial=None, seeds=run.seeds(policy, NULL_EPISODES)
        )
        run.evaluate(made, policy, criteria.seconds)
        try:
            report = run.jobs.judge(criteria, run.session.trajectory(made.id))
        except JobFailed as error:
            if error.kind != "code":
                raise
            problems["code"] = str(error)
            return
        if sum(report.passes) > LUCKY_EPISODES and not (criteria.idle_passes and policy == "do-nothing"):
            values = ", ".join(f"{name} {value:.3g}" for name, value in report.typical_values().items())
            problems[policy] = (
                f"A robot that {NULL_POLICIES[policy]} passes {sum(report.passes)} of {NULL_EPISODES} "
                f"episodes ({values}). It must fail."
            )

    run.in_parallel(test, list(NULL_POLICIES))
    if problems:
        raise Rejected(" ".join(problems[key] for key in sorted(problems)))
    if criteria.code:  # every stored rollout is about to be scored by it
        stored = [e for e in run.history.evaluations.values() if e.made.trial and e.reports]
        for evaluation in (e for e in stored if run.history.long_enough(e, criteria.seconds)):
            try:
                run.jobs.judge(criteria, run.session.trajectory(evaluation.id))
            except JobFailed as error:
                if error.kind != "code":
                    raise
                raise Rejected(f"On the stored episodes of {evaluation.id}: {error}") from error


def check_agreement(run: Run, repaired: Criteria) -> None:
    """Raises `Rejected` if they part from the person where the present criteria agree with them."""
    history = run.history
    for episode in history.examples:
        if (now := episode.judged(history.version)) and now.passed == episode.passed:
            then = judge_episode(run.session, run.jobs, repaired, episode)
            if not then or then.passed != episode.passed:
                raise Rejected(
                    f"The person marked saved episode {episode.number} a "
                    f"{'pass' if episode.passed else 'fail'}. The present criteria agree; "
                    + ("yours do not." if then else "your code raises an error on it.")
                )
