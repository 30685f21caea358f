"""The dials of how much is done: speed, height and length."""

import math
from dataclasses import replace
from typing import Any

from p2p.reward_templates.behaviours.turning import TURN_TOLERANCE
from p2p.reward_templates.intent import AERIAL
from p2p.reward_templates.stage import Stage
from p2p.reward_templates.steering.dials import Dial, Finder


def speed(stage: Stage, sign: int) -> Dial | None:
    if not stage.find("speed"):
        return None
    aim, fields = stage.params["target_speed"], _like(stage, "speed")
    return _pace(Dial("speed", "its speed", "m/s", "speed", aim, fields), "speed", sign)


def rate(stage: Stage, sign: int) -> Dial | None:
    if stage.find("spin"):
        aim, fields = abs(stage.params["target_rate"]), _like(stage, "spin")
        return _pace(Dial("spin", "its rate of turn", "rad/s", "turn_rate", aim, fields), "rate", sign)
    if not stage.find("turn"):
        return None
    angle = abs(stage.params["angle"]) - TURN_TOLERANCE
    args = {
        "direction": "left" if stage.params["angle"] > 0 else "right",
        "degrees": round(math.degrees(angle), 1),
    }
    usual = max(stage.seconds - 3, 1) * angle / abs(stage.params["angle"])
    dial = Dial("prompt", "the time to turn", "s", "turn_time", usual, {"args": args}, finest=0.1, power=1)
    if sign > 0:
        return _sooner(dial, stage, f"({stage.inputs['turn_left_to_do']}).abs() > {TURN_TOLERANCE:.2f}")
    return replace(dial, name="unhurried", down=False, options=lambda bound: {"rate": angle / (1.2 * bound)})


def haste(stage: Stage, sign: int) -> Dial | None:
    if not (arrives := stage.find("arrives")):
        return None
    if sign < 0:
        return Dial(
            "unhurried",
            "its tip's top speed",
            "m/s",
            "top_speed",
            4 * stage.robot.size / stage.seconds,
            {"args": {"part": "tip"}},
            finest=0.02,
            terms={"hurry": (-2.0, '(s.vel("tip").norm(dim=1) / LIMIT - 0.7).clamp(min=0)')},
            options=lambda bound: {"pace": "slow"},
        )
    a, b, within = arrives["args"]["a"], arrives["args"]["b"], arrives["at_most"]
    args, usual = {"a": a, "b": b, "within": within}, 0.8 * (stage.seconds + arrives["start"])
    dial = Dial(
        "prompt", "the time to arrive", "s", "arrival_time", usual, {"args": args}, finest=0.05, power=1
    )
    return _sooner(dial, stage, f'terms.distance(s, "{a}", "{b}") > {within}')


def height(stage: Stage, sign: int) -> Dial | None:
    standing, flips, hops = stage.robot.standing_height, stage.find("flips"), stage.find("hops")
    if not (flips or hops or stage.find("height")):
        return None
    asked = hops["args"]["min_height"] if hops else stage.find("height").get("at_least", 0.3 * standing)
    dial = Dial("height", "its highest flight", "m", "jump_height", asked, down=False, finest=0.02, power=1)
    clear = 's.clearance("whole_body")'
    if sign < 0:
        return replace(
            dial,
            name="ceiling",
            down=True,
            usual=asked * (3 if hops else 1.2),
            terms={"too_high": (-6.0, f"({clear} / LIMIT - 0.7).clamp(0, 1)")},
            options=lambda bound: {} if flips else {"height": bound * (0.3 if hops else 0.5)},
        )
    if flips:
        lift = f"terms.inverted(s) * ({clear} / (1.3 * LIMIT)).clamp(0, 1)"
        return replace(dial, terms={"soar": (3.0, lift)})
    return replace(dial, name="hops" if hops else "height", native=True, options=lambda b: {"height": b})


def length(stage: Stage, sign: int) -> Dial | None:
    if not (flies := stage.find("length")):
        return None
    dial = Dial("length", "its longest flight", "m", "jump_length", flies["at_least"], _like(stage, "length"))
    # A flight lasts about half a second, so twice its length is the speed to take off at.
    going = f'terms.speed(s, "{flies["args"]["direction"]}") / (2.5 * LIMIT)'
    aloft = f"terms.during(s, {stage.start:g}, {stage.start + stage.seconds - 3.5:g}) * terms.airborne(s)"
    dial = replace(dial, finest=0.02, power=1)
    if sign > 0:
        terms = {"length": (1.5, f"{aloft} * ({going}).clamp(-1, 1)")}
        return replace(dial, down=False, native=True, terms=terms, options=lambda b: {"distance": b})
    terms = {"length": (1.5, f"{aloft} * terms.toward({going}, 0.6)")}
    return replace(dial, name="longest", terms=terms, options=lambda b: {"distance": b / 2})


def lift(stage: Stage, sign: int) -> Dial | None:
    if not (lifted := stage.find("lifted")) or sign < 0:
        return None
    parts = lifted["args"]["parts"]
    quoted = ", ".join(f'"{part}"' for part in parts)
    return Dial(
        "lift_height",
        f"{' and '.join(parts)} above the floor",
        "m",
        "clearance",
        2 * lifted["args"]["gap"],
        {"args": {"parts": parts}, "start": lifted["start"]},
        down=False,
        finest=1.2 * lifted["args"]["gap"],
        power=1,
        terms={"lift": (1.0, f"(s.clearance({quoted}) / (1.3 * LIMIT)).clamp(0, 1)")},
    )


def posture(stage: Stage, sign: int) -> Dial | None:
    standing, low = stage.robot.standing_height, stage.find("low")
    if not stage.robot.feet or stage.support or stage.verbs & set(AERIAL):
        return None
    # Aimed a little past the bound, since the judge takes the mean.
    near = f"terms.near(s.height(), LIMIT * {1 + 0.07 * sign:g}, {0.1 * standing:.3f})"
    return Dial(
        "low" if low or sign < 0 else "torso_height",
        "its torso's height",
        "m",
        "height",
        (low.get("at_most") or low["at_least"]) if low else 0.9 * standing,
        {"start": 1.0 if stage.robot.starts_upright or stage.start else 3.0, "scale": 0.3 * standing},
        down=sign < 0,
        finest=0.35 * standing,
        power=0.7 if sign < 0 else 0.4,
        terms={"low" if low or sign < 0 else "torso_height": (1.0, near)},
    )


def _like(stage: Stage, name: str) -> dict[str, Any]:
    return {key: value for key, value in stage.find(name).items() if key in ("args", "start")}


def _pace(dial: Dial, option: str, sign: int) -> Dial:
    return replace(
        dial,
        down=sign < 0,
        finest=0.05 * dial.usual,
        power=1,
        native=True,
        band=True,
        options=lambda aim: {option: aim, "digits": 3},
    )


def _sooner(dial: Dial, stage: Stage, short: str) -> Dial:
    late = f"((s.time - {stage.start:g}) / LIMIT).clamp(0, 1) * ({short})"
    return replace(dial, terms={"late": (-1.0, late)})


AMOUNTS: dict[str, Finder] = {
    finder.__name__: finder for finder in (speed, rate, haste, height, length, lift, posture)
}
