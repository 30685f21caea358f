"""Walking, running, crawling, hopping and swimming."""

import math

from p2p.reward_templates.behaviours.footing import hold_posture
from p2p.reward_templates.behaviours.sketches import hops
from p2p.reward_templates.intent import Action
from p2p.reward_templates.stage import Sketched, Stage

# As shares of `Stage.natural_speed`: the least that counts, what training aims at, and the most.
PACES = {
    "walk": (0.17, 0.3, 0.65),
    "run": (0.7, 0.95, None),
    "move": (0.17, 0.4, None),
    "crawl": (0.12, 0.3, None),
    "hop": (0.15, 0.35, None),
    "swim": (0.2, 0.4, None),
}
SPEED_TOLERANCE = 0.15
SETTLE = 2.0


def travel(action: Action, stage: Stage) -> None:
    robot, gait = stage.robot, action.verb
    stage.require(robot.freedoms, "has a fixed base, so it cannot travel")
    stage.require(robot.swims or gait != "swim", "has no water to swim in")
    stage.require(robot.feet or gait in ("swim", "move"), f"has no legs to {gait} on, but it can swim")
    stage.require_standing()
    stage.require(
        len(robot.feet) != 1 or gait in ("hop", "move", "run"), f"has one leg: it can hop, not {gait}"
    )
    gait = "swim" if robot.swims else gait
    stage.last(10.0 if robot.feet else 20.0)
    action.accept("steadily", "endless")
    if gait == "hop" and (action.take("in_place") or not action.has("direction", "speed", "pace")):
        stage.doing.append("hop in place")
        stay_in_place(stage, weight=0.3)
        velocity = 0.0
    else:
        velocity = _advance(action, stage, gait)
        if gait in ("walk", "run") and len(robot.feet) > 1 and not stage.support:
            _use_every_foot(stage, gait, velocity)
    if gait == "hop":
        _hop(action, stage, velocity)
    hold_posture(action, stage)


def stay_in_place(stage: Stage, weight: float = 0.7, settle: float = 0.0) -> None:
    radius = 0.6 * stage.robot.size
    away = f"terms.displacement(s, mem, {stage.start + settle:g})"
    stage.inputs["displacement"] = f"{away}.tanh()"
    stage.term("in_place", weight, f"terms.near({away}.norm(dim=1), 0, {radius / 2:.2f})")
    sentence = f"Stays within {radius:.1f} m of one spot."
    stage.criterion("in_place", sentence, "drift", "in_place", at_most=radius, scale=3 * radius, start=settle)


def span(least: float, most: float | None, unit: str, digits: int) -> str:
    return f"{least:.{digits}g} to {most:.{digits}g} {unit}" if most else f"{least:.{digits}g} {unit} or more"


def _speeds(action: Action, stage: Stage, gait: str) -> tuple[float, float, float | None]:
    """The least, the aim and the most, in m/s."""
    if (speed := action.take("speed")) is not None:
        stage.require(speed >= 0.01, "cannot be judged below 0.01 m/s: ask it to stand still")
        limit = 4 * stage.natural_speed
        stage.require(speed <= limit, f"cannot reach {speed:.3g} m/s: its size allows about {limit:.1f} m/s")
        action.take("pace")  # the reading says that the number replaced it
        return speed * (1 - SPEED_TOLERANCE), speed, speed * (1 + SPEED_TOLERANCE)
    least, aim, most = PACES[gait]
    match action.take("pace"):
        case "slow":
            least, aim, most = 0.4 * aim, 0.6 * aim, 0.8 * aim
        case "fast" | "flat out" if most:
            least, aim = 1.2 * aim, 1.6 * aim
        case "fast":
            least, aim = 1.25 * aim, 1.6 * aim
        case "flat out":
            least, aim = 1.5 * aim, 3 * aim
    natural = stage.natural_speed
    return least * natural, aim * natural, most and most * natural


def _advance(action: Action, stage: Stage, gait: str) -> float:
    """Returns the forward velocity aimed at."""
    robot, direction = stage.robot, action.take("direction", "forward")
    sideways = direction in ("left", "right")
    stage.require("y" in robot.freedoms or not sideways, f"moves in a plane, so it cannot go {direction}")
    least, aim, most = _speeds(action, stage, gait)
    turning = bool(stage.verbs & {"turn", "spin"})
    own = turning or stage.course.turned
    speed = f'terms.speed(s, "{direction}"' + ", own_heading=True" * own + ")"
    target = stage.param("target_speed", aim)
    stage.term(
        "speed", 1.0, f"terms.toward({speed}, {target})" if most else f"({speed} / {target}).clamp(-1, 1)"
    )
    pace = span(least, most, "m/s", action.take("digits", 2))
    stage.doing.append(f"{gait} {direction} at {pace}")
    args, window = {"direction": direction, "own_heading": own}, {"start": SETTLE}
    sentence = f"Travels {direction} at {pace}."
    stage.criterion(
        "speed", sentence, "speed", "speed", args=args, at_least=least, at_most=most, weight=3, **window
    )
    args = args | {"over": 2.0 if robot.feet else 5.0}
    stage.criterion(
        "keeps_going", "Never stalls.", "slowest_speed", "speed", args=args, at_least=least / 2, **window
    )
    if "yaw" in robot.freedoms and robot.feet and not own:
        stage.term("heading", 0.3, "terms.near(s.yaw, 0, 0.3)")
        limit = 12.0 if action.take("straight") else 30.0
        stage.criterion(
            "heading", "Keeps facing the same way.", "heading_error", "heading", at_most=limit, scale=90.0
        )
    elif "yaw" not in robot.freedoms:
        action.take("straight")  # it can do nothing else
    elif not turning and ((strict := action.take("straight")) or stage.course.turned):
        _keep_straight(stage, direction, aim, 20.0 if strict else 30.0)
    if own:
        stage.inputs["own_frame"] = "terms.own_frame(s)"
    return {"forward": aim, "backward": -aim}.get(direction, 0.0)


def _keep_straight(stage: Stage, direction: str, aim: float, degrees: float) -> None:
    if stage.course.turned:
        turned = f'terms.since(s, mem, "yaw_{stage.start:g}", s.yaw, {stage.start:g})'
        stage.inputs["veered"] = turned
        stage.term("heading", 0.3, f"terms.near({turned}, 0, 0.3)")
        measure, args, limit = "turns", {"axis": "yaw"}, degrees / 360
    else:
        # A swimmer's heading swings with every stroke, so it is held to its course instead.
        across = "forward" if direction in ("left", "right") else "left"
        stage.term("heading", 0.3, f'terms.near(terms.speed(s, "{across}"), 0, {aim:.2f})')
        measure, args, limit = "speed", {"direction": across}, 0.2 * aim
    sentence = "Keeps to a straight course."
    stage.criterion(
        "heading", sentence, measure, "heading", args=args, at_least=-limit, at_most=limit, scale=5 * limit
    )


def _use_every_foot(stage: Stage, gait: str, velocity: float) -> None:
    robot = stage.robot
    height, biped = robot.standing_height, len(robot.feet) == 2 and "left_feet" in robot.roles
    window = {"start": SETTLE}
    stage.criterion("steps", "Steps with every foot.", "step_rate", "stepping", at_least=0.4, **window)
    if gait == "run" and not biped:
        return
    # Legs swing like pendulums. A run quickens that, and so does the need to keep from toppling sideways.
    topples = biped and "roll" in robot.freedoms
    period = stage.param("step_period", (1.8 if gait == "run" or topples else 2.6) * math.sqrt(height / 9.81))
    stage.inputs["step_clock"] = f"terms.clock(s, {period})"
    stage.term(
        "stepping", 0.6, f"terms.stepping(s, {period}, {stage.param('step_lift', 0.1 * height + 0.02)})"
    )
    # A slow or wary biped would rather shuffle, and stiff servos creep along on exploration noise alone.
    shuffles = topples or (biped and gait == "walk")
    if shuffles or any(a.kind == "position" for a in robot.actuators):
        stage.term("lifting", 1.2, f'terms.lifting(s, {period}, 0.5 * p["step_lift"])')
        stage.remedies["steps"] = ("lifting",)
    if biped and velocity:
        stride = stage.param("stride", 0.4 * min(abs(velocity) * stage.params["step_period"], 1.4 * height))
        rhythm = f"(s, {period}, {'-' * (velocity < 0)}{stride})"
        stage.term("striding", 0.6, f"terms.striding{rhythm}")
        if shuffles:  # lifting its feet, it would limp
            # Asked for from the start, full strides keep one that can topple from ever finding its balance.
            balanced = f"terms.during(s, {stage.start + 2.5:g}) * " * topples
            stage.term("even", 1.0, f"{balanced}(1 - terms.misstep{rhythm} / 2)")
        sentence, remedies = "Puts one foot in front of the other.", ["striding", *["even"] * shuffles]
        stage.criterion("alternates", sentence, "lead_changes", *remedies, at_least=0.8, **window)
    if gait == "walk":
        # A planar biped leaps by choice, and so does any robot that an earlier step has set going.
        eager = not topples and (biped or stage.start)
        stage.term("grounded", -1.0 if eager else -0.3, "terms.airborne(s)")
        sentence = "Walks rather than leaps: a foot is nearly always down."
        stage.criterion("grounded", sentence, "airborne", "grounded", at_most=0.15, scale=0.6, **window)


def _hop(action: Action, stage: Stage, velocity: float) -> None:
    standing = stage.robot.standing_height
    height = action.take("height", (0.12 if action.take("high") else 0.02) * standing)
    stage.require(0.005 <= height <= standing, f"can be asked to hop 0.005 to {standing:.2f} m high")
    action.accept("up")
    stage.doing[-1] += f", {height:.2f} m or more off the floor"
    lift = stage.param("hop_height", 2 * height + 0.04 * standing)
    stage.term("flight", 0.7, f'(s.clearance("whole_body") / {lift}).clamp(0, 1)')
    # Flight alone gives a standing robot no slope toward its first hop. A rhythm does.
    takeoff = math.sqrt(2 * 9.81 * stage.params["hop_height"])
    period = stage.param("hop_period", 2 * takeoff / 9.81 + 0.8 * math.sqrt(standing / 9.81))
    stage.inputs["hop_clock"] = f"terms.clock(s, {period})"
    stage.term(
        "bounce", 1.0, f"(s.com_vel[:, 2] / {takeoff:.2f}).clamp(-1, 1) * terms.clock(s, {period})[:, 0]"
    )
    # The sketch is upright, and stays on its line.
    plain = stage.verbs == {"hop"} and stage.support not in ("front_feet", "back_feet")
    if plain and (velocity or not stage.find("speed")):
        stage.sketched = Sketched(
            lambda longer: hops(stage.robot, stage.support or "feet", longer * 2 * takeoff / 9.81, velocity),
            dict.fromkeys(("flight", "bounce", "poised", "support", "tall")),
            cyclic=True,
        )
    count = math.ceil((stage.seconds - SETTLE) * 0.7)
    sentence = f"Leaves the floor again and again, by {height:.2f} m or more."
    args = {"min_height": round(height, 3)}
    stage.criterion(
        "hops", sentence, "jumps", "flight", "bounce", args=args, at_least=count, start=SETTLE, weight=2
    )
