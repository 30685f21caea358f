"""Staying put: standing, balancing on some limbs, or crouching."""

from p2p.reward_templates.behaviours.fixed_base import balance_poles
from p2p.reward_templates.behaviours.footing import CROUCH, hold_posture
from p2p.reward_templates.behaviours.travel import stay_in_place
from p2p.reward_templates.intent import Action
from p2p.reward_templates.stage import Stage


def stand(action: Action, stage: Stage) -> None:
    robot = stage.robot
    if action.take("idle"):
        rests = robot.freedoms and (robot.starts_upright or stage.start)
        stage.require(rests, "has no stance to rest in: say what it should do")
    if "poles" in robot.roles:
        return balance_poles(action, stage)
    if robot.swims and action.has("still", "in_place"):
        stage.doing.append("hold still")
        stage.idle_passes = True
        return _stay_put(action, stage, still=True)
    stage.require(robot.feet, "has no legs to stand on")
    on_some = bool(stage.support)
    rising = not robot.starts_upright and not stage.start
    stage.doing.append("get up and " * rising + "stand" + " still" * (not on_some or action.has("still")))
    stage.idle_passes = not on_some
    _stay_put(action, stage, still=not on_some)
    if not on_some:
        stage.term("tall", 0.5, "terms.near(terms.height(s), 1, 0.15) * terms.home_pose(s)")
        pose, start = {"max_tilt": 25.0, "min_height": 0.75}, 2.0 if robot.starts_upright else 3.0
        stage.criterion(
            "tall", "Stands tall.", "upright", "tall", args=pose, at_least=1.0, start=start, weight=2
        )
    return None


def crouch(action: Action, stage: Stage) -> None:
    alone = len(stage.verbs) == 1
    stage.doing.append(
        f"crouch below {CROUCH * stage.robot.standing_height:.2f} m" + " and hold still" * alone
    )
    action.accept("endless")
    if alone:
        _stay_put(action, stage, still=True)
    hold_posture(action, stage)


def _stay_put(action: Action, stage: Stage, still: bool) -> None:
    settle = 2.0 if stage.robot.starts_upright or stage.start else 3.0
    stage.last(3.0 if stage.start else 6.0, settle)
    action.accept("in_place", "steadily", "endless")
    if action.take("still") or still:
        calm = 0.05 * stage.natural_speed * (1 if still else 3)
        stage.term("still", 1.0, f"terms.still(s, {3 * calm:.2f})")
        sentence = "Holds still."
        stage.criterion(
            "still", sentence, "motion", "still", at_most=calm, scale=8 * calm, start=settle, weight=2
        )
    else:
        stay_in_place(stage, weight=0.3, settle=settle)
        if stage.support == "front_feet":  # nose down, it creeps, which distance alone tells too late
            stage.term("rooted", 0.7, f"terms.near(terms.drift(s), 0, {0.1 * stage.natural_speed:.2f})")
            stage.remedies["in_place"] += ("rooted",)
    hold_posture(action, stage)
