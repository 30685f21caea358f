"""What robots with a fixed base do: balance poles, reach and push."""

from p2p.reward_templates.intent import Action
from p2p.reward_templates.stage import Stage


def balance_poles(action: Action, stage: Stage) -> None:
    stage.require("poles" in stage.robot.roles, "has no poles to balance")
    stage.last(10.0)
    action.accept("upright", "no_falls", "steadily", "endless")
    stage.doing.append("keep every pole upright")
    stage.term("balance", 1.0, 'terms.near(s.tilt("poles"), 0, 0.2)')
    stage.term("centred", 0.3, "terms.near(s.root_pos[:, :2].norm(dim=1), 0, 0.3)")
    stage.failure = 's.tilt("poles") > 0.8'
    sentence, args = "Every pole stays within 15° of upright.", {"max_tilt": 15.0}
    stage.criterion("balanced", sentence, "balanced", "balance", args=args, at_least=1.0, start=1.5, weight=3)
    sentence, args = "No pole ever falls.", {"max_tilt": 60.0}
    stage.criterion("never_falls", sentence, "balanced", "balance", args=args, at_least=1.0)
    if action.has("still", "in_place"):
        action.accept("still", "in_place")
        stage.doing[-1] += " with the cart still"
        stage.term("still", 0.5, "terms.still(s, 0.2)")
        stage.criterion(
            "still", "The cart holds still.", "motion", "still", at_most=0.1, scale=1.0, start=3.0
        )


def reach(action: Action, stage: Stage) -> None:
    robot = stage.robot
    thing = action.take("thing", "target")
    stage.require("tip" in robot.roles, "has no arm to reach with, and no target")
    stage.require(thing in robot.roles, f"has no {'object' if thing == 'load' else thing} to reach")
    stage.doing.append(f"bring {robot.roles['tip'][0]} to {robot.roles[thing][0]} and keep it there")
    _bring(action, stage, "tip", thing, within=0.09 * robot.size)


def push(action: Action, stage: Stage) -> None:
    robot = stage.robot
    stage.require("load" in robot.roles, "has no object to push")
    stage.doing.append(f"push {robot.roles['load'][0]} onto {robot.roles['target'][0]} and leave it there")
    stage.term("approach", 0.5, f'terms.near(terms.distance(s, "tip", "load"), 0, {0.2 * robot.size:.3f})')
    _bring(action, stage, "load", "target", within=0.09 * robot.size)


def _bring(action: Action, stage: Stage, mover: str, goal: str, within: float) -> None:
    robot = stage.robot
    pace = action.take("pace")
    allowed = max(robot.episode_seconds, 1.5) * {None: 1.0, "slow": 2.0, "fast": 0.6, "flat out": 0.5}[pace]
    stage.seconds, stage.steady = allowed + (stage.asked_seconds or 0.0), False
    stage.doing[-1] += f" for {stage.asked_seconds:g} s" if stage.asked_seconds else ""
    action.accept("still", "steadily")
    if pace == "slow":
        limit = 3 * robot.size / allowed
        stage.term("hurry", -2.0, f'(s.vel("tip").norm(dim=1) / {limit:.3f} - 0.7).clamp(min=0)')
        sentence, tip = f"Never moves its tip faster than {limit:.2f} m/s.", {"part": "tip"}
        stage.criterion("unhurried", sentence, "top_speed", "hurry", args=tip, at_most=limit, scale=5 * limit)
    gap = f'terms.distance(s, "{mover}", "{goal}")'
    stage.term("closer", -2.0, f"{gap} / {robot.size:g}")
    stage.term("arrived", 0.5, f"terms.near({gap}, 0, {within:.3f})")
    stage.criterion(
        "arrives",
        f"Ends with {robot.roles[mover][0]} staying within {within * 100:.0f} cm of {robot.roles[goal][0]}.",
        "distance",
        "arrived",
        args={"a": mover, "b": goal, "stat": "max"},
        start=-(stage.asked_seconds or 0.3),
        at_most=within,
        scale=robot.size / 2,
        weight=3,
    )
