"""One jump or a few flips, then a steady landing."""

import math

from p2p.reward_templates.behaviours.sketches import leaps
from p2p.reward_templates.intent import Action
from p2p.reward_templates.stage import Sketched, Stage

MAX_COUNT = 5
JUMP_SECONDS = 1.5
FLIP_FLIGHT = 0.8
"""In seconds."""


def _begin(action: Action, stage: Stage, seconds: float) -> None:
    robot = stage.robot
    stage.require("z" in robot.freedoms and robot.feet, f"has no legs to {action.verb} with")
    stage.require_standing()
    stage.require(not stage.asked_seconds, f"cannot {action.verb} for a set time: give a count alone")
    stage.require(
        not stage.support, f'cannot be taught to {action.verb} on some of its legs, but it can "hop"'
    )
    stage.seconds, stage.steady = seconds + 3.5, False
    action.accept("up", "steadily", "still", "no_falls")


def _count(action: Action, stage: Stage) -> int:
    stage.require(
        action.has("count") or not action.has("plural", "endless"), 'needs a count, as in "two flips"'
    )
    action.accept("plural", "endless")
    count = action.take("count", 1)
    stage.require(
        count in range(1, MAX_COUNT + 1), f"can be asked for 1 to {MAX_COUNT} in a row, not {count:g}"
    )
    return int(count)


def _end_steady(stage: Stage) -> None:
    pose, last = {"max_tilt": 25.0, "min_height": 0.75}, {"start": -1.5}
    sentence = "Ends standing upright on its feet."
    stage.criterion("lands", sentence, "upright", "settle", args=pose, at_least=1.0, weight=2, **last)
    calm = 0.12 * stage.natural_speed
    stage.criterion("steady", "Comes to rest.", "motion", "settle", at_most=calm, scale=6 * calm, **last)


def _settled(stage: Stage) -> str:
    calm = f"terms.still(s, {0.2 * stage.natural_speed:.2f})"
    return f"terms.upright(s) * terms.near(terms.height(s), 0.95, 0.2) * {calm}"


def jump(action: Action, stage: Stage) -> None:
    count, standing = _count(action, stage), stage.robot.standing_height
    _begin(action, stage, count * JUMP_SECONDS)
    direction = action.take("direction")
    stage.require(
        direction in (None, "forward", "backward"), f"can jump forward or backward, not {direction}"
    )
    stage.require(
        not (direction and stage.course.turned), f"cannot be judged on a jump {direction} after a turn"
    )
    # A bare "30 cm" is the length of a jump that has a direction, and the height of any other.
    length = action.take("distance", 0.4 * standing) if direction else 0.0
    # Beside a low, wide body, a share of its height would hardly show.
    height = (0.3 if action.take("high") else 0.12) * max(standing, 0.6 * stage.robot.size)
    height = action.take("height" if action.has("height") else "distance", height)
    stage.require(0.01 <= height <= 2 * standing, f"can be asked to jump 0.01 to {2 * standing:.1f} m high")
    stage.require(
        not direction or 0.01 <= length <= 4 * standing,
        f"can be asked to jump 0.01 to {4 * standing:.1f} m far",
    )
    # Tiptoes alone lift the root by a sixth of its height, and the reward must not level off near the bar.
    aim, end = stage.param("jump_height", 1.5 * height + 0.2 * standing), stage.start + count * JUMP_SECONDS
    # Each jump has a slot of the clock: crouch, then rise. Staying up afterwards pays only as much
    # as the jumps were high, or standing still would be the safest way to earn.
    starts = [stage.start + index * JUMP_SECONDS for index in range(count)]
    slots = [f"terms.leap(s, mem, {aim}, {start + 0.5:g}, {start + JUMP_SECONDS:g})" for start in starts]
    leapt = slots[0] if count == 1 else f"({' + '.join(slots)}) / {count}"

    def phase(begin: float, finish: float) -> str:
        spans = [f"terms.during(s, {start + begin:g}, {start + finish:g})" for start in starts]
        return spans[0] if count == 1 else f"({' | '.join(spans)})"

    rise = f"((s.height() - {0.7 * standing:.2f}) / ({0.3 * standing:.2f} + {aim})).clamp(0, 1)"
    dip = "terms.toward(1 - terms.height(s), 0.25).clamp(min=0)"
    stage.term("wind_up", 2.0, f"{phase(0, 0.5)} * terms.upright(s, 0.6) * {dip}")
    stage.term("rise", 4.0, f"{phase(0.5, 1.2)} * terms.upright(s, 0.6) * {rise}")
    stage.term("height", 1.0, leapt)
    # Splayed legs raise the root that far by stretching. Once they do jump, they tend to flip or bounce on.
    splayed = len(stage.robot.feet) > 2
    if splayed:
        clear = f'(s.clearance("whole_body") / (0.7 * {aim})).clamp(0, 1)'
        stage.term("flight", 5.0, f"{phase(0.5, 1.2)} * terms.upright(s) * {clear}")
        stage.term("rebound", -3.0, f"~{phase(0.5, 1.2)} * {clear}")
    stage.term("upright", 0.5 + 1.5 * splayed, f"{leapt} * terms.upright(s) * terms.height(s).clamp(max=1)")
    stage.term("settle", 1.0 + splayed, f"{leapt} * terms.during(s, {end:g}) * {_settled(stage)}")
    stage.inputs |= {f"leap_{index + 1}": leap for index, leap in enumerate(slots)}
    stage.inputs["jump_clock"] = f"terms.clock(s, {JUMP_SECONDS:g}) * {phase(0, JUMP_SECONDS)}[:, None]"
    stage.inputs["winding_up"] = phase(0, 0.5)
    stage.failure = "terms.fallen(s, tilt=0.8, low=0.45)"
    stage.training_seconds = count * JUMP_SECONDS + 1.5
    stage.ppo["gamma"] = round(1 - stage.robot.dt / 1.3, 3)
    flight, ahead = math.sqrt(8 * 2 * height / 9.81), -1 if direction == "backward" else 1
    upright = round(math.degrees(stage.course.pitch))
    stage.sketched = Sketched(
        lambda longer: leaps(
            stage.robot, stage.start, count, longer * flight, upright, far=1.3 * ahead * length
        ),
        dict.fromkeys(("wind_up", "rise", "flight", "rebound"))
        | {
            "height": f"terms.toward(terms.jumps(s, mem, {1.1 * height:.2f}), {count})",
            "upright": "terms.upright(s)",
            "settle": f"terms.during(s, {end:g}) * {_settled(stage)}",
        },
    )
    times = f" {count} times" * (count > 1)
    far = f" and {length:.2f} m {direction}" * bool(direction)
    stage.doing.append(f"jump {height:.2f} m high{far}{times} and land on its feet")
    sentence = f"Jumps at least {height:.2f} m clear of the floor."
    stage.criterion("height", sentence, "jump_height", "rise", "height", at_least=height, weight=4)
    sentence, args = f"Jumps{times or ' once'}.", {"min_height": round(height * 0.75, 3)}
    stage.criterion("count", sentence, "jumps", "height", args=args, at_least=count, at_most=count)
    sentence, deep = "Never falls.", {"min_height": 0.4}
    stage.criterion("stays_up", sentence, "upright", "upright", args=deep, at_least=1.0)
    if splayed:
        stage.remedies |= {"height": ("flight", "height"), "count": ("rebound",)}
    if direction:
        speed = f'(terms.speed(s, "{direction}") / {0.5 * stage.natural_speed:.2f}).clamp(-1, 1)'
        stage.term("length", 1.5, f"terms.during(s, {stage.start:g}, {end:g}) * terms.airborne(s) * {speed}")
        sentence, way = f"Flies at least {length:.2f} m {direction}.", {"direction": direction}
        stage.criterion("length", sentence, "jump_length", "length", args=way, at_least=length, weight=2)
    elif action.take("in_place"):
        _land_near(stage)
    _end_steady(stage)


def flip(action: Action, stage: Stage) -> None:
    robot, count = stage.robot, _count(action, stage)
    _begin(action, stage, count * 1.5)
    direction = action.take("direction", "backward")
    stage.require(
        direction in ("forward", "backward"), f"can be taught flips forward or backward, not {direction}"
    )
    stage.require(not stage.course.turned, "cannot be judged on a flip after a turn")
    sign, start = (1 if direction == "forward" else -1), stage.course.pitch
    stage.course.pitch += sign * count * 2 * math.pi
    goal = stage.param("goal_pitch", stage.course.pitch)
    stage.term("rotation", 1.0, f"terms.rotated(s.pitch, {round(start, 3):g}, {goal})")
    # Signed by the way it spins, or rocking back and forth upside down would pay.
    spin = f"(s.root_ang_vel[:, 1] / {sign * 6}).clamp(-1, 1) * (s.pitch {'<' if sign > 0 else '>'} {goal})"
    stage.term("air", 2.0, f"terms.inverted(s) * terms.height(s).clamp(max=2) * {spin}")
    stage.term("settle", 1.5, f"terms.near(s.pitch, {goal}, 0.5) * {_settled(stage)}")
    stage.term("crash", -1.5, 's.touched("torso")')
    if "yaw" in robot.freedoms:
        stage.inputs["pitch"] = "s.pitch"  # a quaternion cannot tell before the flip from after it
    stage.training_seconds = count * 1.5 + 1.5
    stage.ppo |= {"log_std_init": round(math.log(0.74 * robot.actuators[0].high), 2)}
    stage.ppo |= {"gamma": round(1 - robot.dt / 2.5, 3)}
    # Several in one flight are one leap.
    flights, each = (1, count) if action.has("one_flight") else (count, 1)
    flight_seconds, upright = FLIP_FLIGHT * math.sqrt(each), round(math.degrees(start))
    stage.sketched = Sketched(
        lambda longer: leaps(
            robot, stage.start, flights, longer * flight_seconds, upright, sign * each * 360
        ),
        {
            "rotation": None,
            "air": None,
            "crash": f'(1 - s.clearance("torso") / {0.25 * robot.standing_height:.2f}).clamp(min=0)',
        },
        's.touched("torso")',
    )
    name = f"{'back' if sign < 0 else 'front '}flip"
    flips = f"{count} {name}s" if count > 1 else f"one {name}"
    flight = "in one flight" if action.has("one_flight") else "in the air"
    high = f", {0.5 * robot.standing_height:.2f} m high," * action.has("high")
    stage.doing.append(f"do {flips} {flight}{high} and land upright on its feet")
    way = {"direction": direction}
    sentence = f"Does {flips}, in the air while upside down."
    stage.criterion("flips", sentence, "flips", "air", args=way, at_least=count, at_most=count, weight=3)
    stage.criterion(
        "rotation",
        f"Turns {count * 360}° {direction} in all.",
        "turns",
        "rotation",
        args={"axis": "pitch"},
        at_least=sign * count - 0.1,
        at_most=sign * count + 0.1,
        scale=count,
        weight=3,
    )
    if action.take("one_flight"):
        sentence = "Does them all in one flight."
        stage.criterion("one_flight", sentence, "air_rotation", "air", args=way, at_least=count * 360 - 200)
    if action.take("high"):
        height = 0.5 * robot.standing_height
        stage.criterion("height", f"Rises {height:.2f} m in flight.", "jump_height", "air", at_least=height)
    if action.take("in_place"):
        _land_near(stage)
    sentence = "Its torso and head never touch the floor."
    stage.criterion(
        "no_crash", sentence, "touching", "crash", args={"parts": "torso"}, at_most=0.0, scale=0.3
    )
    _end_steady(stage)
    action.accept("upright")  # said of the landing


def _land_near(stage: Stage) -> None:
    radius = stage.robot.size
    stage.term("in_place", -0.3, f"terms.drift(s) / {stage.natural_speed:.2f}")
    stage.criterion(
        "in_place", f"Stays within {radius:.1f} m of one spot.", "drift", "in_place", at_most=radius
    )
