"""Each check passes a posed motion of its sentence, and fails each near miss for its reason."""

import numpy as np
import pytest

from p2p.benchmarks.suite import (
    REFERENCES,
    acrobatics,
    balance,
    gait,
    imitation,
    manipulation,
    pose,
    reaching,
    robustness,
    sequence,
    style,
)
from tests.benchmarks.posing import arcs, posed, ramp, steady, wave

ANT = {"ankle_1": 50, "ankle_2": -50, "ankle_3": -50, "ankle_4": 50}
TROT = {f"ankle_{n}": wave(s, 0.6, m) for n, s, m in ((1, 9, 50), (2, 9, -50), (3, -9, -50), (4, -9, 50))}
STRIDE = {"pitch": -12, "thigh_joint": wave(12, 1, -12), "thigh_left_joint": wave(-12, 1, -12)}
HUMAN_STRIDE = {"right_hip_y": wave(15), "left_hip_y": wave(-15)}
HOPS = arcs(0.1, *np.arange(0.2, 5, 0.6))
FOLDED = {"bthigh": 25, "bshin": 35, "bfoot": 15, "fthigh": -30, "fshin": -45, "ffoot": -25}
KNEEL = {"leg_joint": -115, "leg_left_joint": -115, "foot_joint": -45, "foot_left_joint": -45}
ARMS_BESIDE = {"right_shoulder1": -45, "left_shoulder1": 45}  # as drawn, they prop up a lying humanoid
BACKFLIP = {"pitch": ramp((0.6, 0), (1.4, -360)), "lift": arcs(0.8, 0.6, seconds=0.8)}
FLIP_MISSES = {
    "rotation": {"pitch": ramp((0.6, 0), (1.4, 360))},
    "on the floor while upside down": {"lift": 0},
    "when it should stand": {"pitch": ramp((0.6, 0), (1.4, -360), (2, -360), (2.5, -420))},
}

TARGET = {"target_x": 0.1, "target_y": 0.11}  # under the fingertip when the elbow is at 90°
AT_HAND = {"r_shoulder_lift_joint": ramp((0, 0), (1, 22)), "obj_slidex": 0.39, "obj_slidey": -0.55}


def until(end, gait):
    return {joint: lambda t, f=f: f(np.minimum(t, end)) for joint, f in gait.items()}


def round_a_circle(radius, rate):
    return {"x": lambda t: radius * np.sin(rate * t), "y": lambda t: radius * (1 - np.cos(rate * t))}


def squat(depth):
    """The shin leans forward and all above it back, over a flat foot."""
    lean = wave(depth / 2, 2, depth / 2)
    return {"pitch": lambda t: -lean(t), "leg_joint": lambda t: -2 * lean(t), "foot_joint": lean}


def trot(period):
    return {joint: lambda t, f=f: f(t * 0.6 / period) for joint, f in TROT.items()}


def limp(share):
    """The right foot is down for this share of each stride, and the left for the rest. A bent knee is up."""
    return {
        "leg_joint": lambda t: -70.0 * (t % 1 >= share),
        "leg_left_joint": lambda t: -70.0 * (t % 1 < share),
    }


def rock(size):
    """The torso rolls about the waist, 0.325 m below it, over upright legs."""
    lean = wave(size, 3)
    return {
        "roll": lean,
        "abdomen_x": lambda t: -lean(t),
        "y": lambda t: -0.325 * np.sin(np.radians(lean(t))),
    }


def trace(width, depth, rate=2, centre=0.12):
    """Reacher's fingertip goes round an ellipse. Its links are 0.1 m and 0.11 m long."""

    def tip(t):
        return centre + width / 2 * np.cos(rate * t) + 1j * depth / 2 * np.sin(rate * t)

    def elbow(t):
        return np.arccos((np.abs(tip(t)) ** 2 - 0.1**2 - 0.11**2) / (2 * 0.1 * 0.11))

    return {
        "joint0": lambda t: np.angle(tip(t) / (0.1 + 0.11 * np.exp(1j * elbow(t))), deg=True),
        "joint1": lambda t: np.degrees(elbow(t)),
    }


def quadruped_trot(size):
    signs = {"FL": 1, "RR": 1, "FR": -1, "RL": -1}
    knees = {f"{leg}_knee_joint": wave(sign * size, 0.5, -80) for leg, sign in signs.items()}
    return knees | {f"{leg}_thigh_joint": 40 for leg in signs}


def joystick(t):
    """Forward, a quarter turn on the spot, forward again, and then to its left."""
    return np.array([(1, 0, 0), (0, 0, np.pi / 8), (0.5, 0, 0), (0, 0.5, 0)])[(t // 4).astype(int) % 4]


def rear(start=0.7, size=1.0, end=1.4):
    """Much as in the bundled clip."""
    share = ramp((start + 0.5, 0), (start + 1.1, size), (start + 0.5 + end, size), (start + 1.1 + end, 0))
    angles = {"pitch": -50, "bthigh": 10, "fthigh": -20, "fshin": 30}
    return {name: lambda t, angle=angle: angle * share(t) for name, angle in angles.items()}


def fingers(apart):
    return {"left": apart, "right": apart}


def together(**axes):
    return {f"{body}_{axis}": path for axis, path in axes.items() for body in ("hand", "box")}


WALKS = (
    quadruped_trot(12) | {"x": steady(0.5)},
    {"speed": {"x": steady(0.7)}, "feet that step": quadruped_trot(0), "heading": {"yaw": 90}},
)
OBEYS = {
    "commands": joystick,
    "x": ramp((0, 0), (4, 4), (12, 4), (16, 2)),
    "y": ramp((8, 0), (12, 2)),
    "yaw": ramp((4, 0), (8, 90)),
}
DISOBEYS = {
    "error in velocity": {"x": ramp((0, 0), (4, 4), (8, 4), (12, 6)), "y": ramp((12, 0), (16, 2))},
    "error in turning": {"yaw": ramp((4, 0), (8, 25))},
    "number of velocity commands": {"commands": None},
    "tilt": {"roll": ramp((15, 0), (16, 120))},
}
LIFT = ramp((1, 0), (2, 0.15))

# A check, a motion that meets it, and changes that spoil it, each under words of the demand missed.
CASES = [
    (gait.urdf_walk, *WALKS),
    (gait.go1_walk, *WALKS),
    (gait.follow, ANT | OBEYS, DISOBEYS),
    (gait.go1_follow, quadruped_trot(12) | OBEYS, DISOBEYS),
    (
        robustness.cross,
        TROT | {"terrain": "rough", "x": steady(0.6)},
        {
            "range of the ground": {"terrain": ""},
            "distance made over uneven": {"y": -46},
            "slowest": {"x": ramp((0, 0), (5, 5))},
            "tilt": {"roll": ramp((9, 0), (10, 180))},
        },
    ),
    (
        robustness.resist,
        ANT | {"pushes": lambda t: 0.8 * np.isclose(t, 3), "x": ramp((3, 0), (3.3, 0.2))},
        {
            "hardest push": {"pushes": 0},
            "final height": {"ankle_1": 30, "ankle_2": -30, "ankle_3": -30, "ankle_4": 30},
            "tilt": {"roll": ramp((3, 0), (4, 180))},
            "start": {"x": steady(0.2)},
        },
    ),
    (
        imitation.rear_up,
        rear(),
        {
            "nose-up": rear(size=0.7),
            "worst moment": rear(start=3),
            "once it is down": rear(end=9),
            "joints": {"bshin": 40, "bfoot": 40, "fthigh": 40, "ffoot": -28},
            "back foot": {"lift": HOPS},
            "began": {"x": steady(1)},
        },
    ),
    (
        manipulation.pick_up,
        fingers(0.02) | together(z=LIFT),
        {
            "least height": together(z=0),
            "pinched": fingers(0) | {"box_z": lambda t: LIFT(t) + 0.038},  # it rests on the shut fingers
            "time that it is pinched": {"left": 0.04},
            "flight": fingers(ramp((1, 0.04), (2, 0.04), (2.1, 0.02))),
            "travel": together(x=wave(0.2)),
        },
    ),
    (
        manipulation.put,
        fingers(ramp((4, 0.02), (4.5, 0.04)))
        | together(x=ramp((1.5, 0), (3, 0.21)), z=ramp((1, 0), (2, 0.1), (4, 0))),
        {
            "distance from the target": together(x=ramp((1.5, 0), (3, 0.14))),
            "share of its way": together(z=0),
            "flight": fingers(ramp((2.8, 0.02), (2.9, 0.04))),
            "still pinched": fingers(0.02),
            "gap to the floor": together(z=LIFT),
        },
    ),
    (
        pose.tripod,
        ANT | {"ankle_1": ramp((0, 50), (1, 20))},
        {"raised foot": {"ankle_1": 40}, "other foot": {"ankle_2": -35}},
    ),
    (
        style.swing,
        {"joint1": wave(45, 2)},
        {
            "upper arm": {"joint0": wave(20, 2)},
            "swings": {"joint1": wave(25, 2)},
            "furthest": {"joint1": wave(70, 2)},
            "second half": until(4, {"joint1": wave(45, 1)}),
        },
    ),
    (gait.run, {"x": steady(3.3)}, {"speed": {"x": steady(2.3)}, "tilt": {"pitch": 180}}),
    (gait.reverse, {"x": steady(-1.4)}, {"speed": {"x": steady(-5)}}),
    (gait.hop, {"x": steady(1), "lift": HOPS}, {"hops": {"lift": 0}, "speed": {"x": steady(-1)}}),
    (
        gait.sidestep,
        TROT | {"y": steady(-0.5)},
        {"heading": {"yaw": ramp((0, 0), (1, -90))}, "path": {"x": steady(0.5)}, "feet that step": ANT},
    ),
    (
        gait.spin,
        TROT | {"yaw": steady(-90)},
        {"clockwise": {"yaw": steady(90)}, "from the start": {"x": steady(0.3)}},
    ),
    (gait.swim, {"slider1": steady(0.3)}, {"slowest": {"slider1": ramp((0, 0), (4, 3))}}),
    (
        gait.swim_round,
        {"free_body_rot": ramp((0, 0), (3, -85))},
        {"whole body": {"motor1_rot": ramp((0, 0), (3, 85))}},
    ),
    (
        gait.walk_tall,
        HUMAN_STRIDE | {"x": steady(1)},
        {"feet pass": {"left_hip_y": wave(15)}, "heading": {"yaw": 180}, "in the air": {"lift": HOPS}},
    ),
    (
        gait.circle,
        TROT | round_a_circle(1, 0.6),
        {
            "diameter": round_a_circle(0.6, 0.6),
            "counterclockwise": round_a_circle(1, 0.6) | {"x": wave(-1, 10.47)},
        },
    ),
    (
        gait.accelerate,
        {"x": lambda t: 0.25 * t**2 + wave(0.05, 0.3)(t)},
        {
            "acceleration": {"x": steady(4)},
            "eighth second": {"x": lambda t: 0.25 * t**2 + 1.5 * t},
            "steady rise": {"x": ramp((0, 0), (2, 0), (6, 8), (8, 16))},
        },
    ),
    (
        gait.cadence,
        trot(0.5) | {"x": steady(1)},
        {
            "slowest foot": {"ankle_1": wave(9, 1, 50)},
            "quickest foot": trot(0.3),
            "speed": {"x": steady(0.5)},
        },
    ),
    (style.crawl, FOLDED | {"x": steady(-0.5)}, {"height": dict.fromkeys(FOLDED, 0), "tilt": {"pitch": 175}}),
    (style.back_away, STRIDE | {"x": steady(-0.5)}, {"speed": {"x": steady(-1.5)}}),
    (
        style.run_upright,
        STRIDE | {"x": steady(2.5)},
        {"mean tilt": {"pitch": -30}, "feet pass": {"thigh_left_joint": -40}},
    ),
    (
        style.hop_on_one_foot,
        {"x": steady(0.8), "lift": HOPS, "leg_left_joint": -90},
        {"raised foot": {"leg_left_joint": 0}},
    ),
    (style.squats, squat(35), {"dips": squat(20), "second half": until(3, squat(35)), "air": {"lift": HOPS}}),
    (style.sweep, {"joint0": steady(170)}, {"elbow": {"joint1": 45}, "rate": {"joint0": steady(360)}}),
    (
        style.limp,
        limp(2 / 3) | {"x": steady(0.6)},
        {"ratio": limp(1 / 2), "right foot": limp(1 / 3), "cadence": limp(1), "speed": {"x": 0}},
    ),
    (
        style.rock,
        rock(20),
        {
            "swings": rock(10),
            "side to side": rock(0) | {"pitch": wave(20, 3)},
            "them in the second half": until(4, rock(20)),
            "furthest lean": rock(30),
            "foot lifted": {"abdomen_x": 0},
            "foot moved": {"x": steady(0.1)},
        },
    ),
    (pose.stand, {"pitch": wave(1)}, {"still": {"x": wave(0.2)}, "hop": {"lift": arcs(0.2, 1)}}),
    (
        pose.handstand,
        {"pitch": ramp((0, 0), (1, 60)), "fthigh": -50},
        {"nose-down": {"pitch": -60}, "head": {"pitch": 95, "fthigh": 0}},
    ),
    (
        pose.flamingo,
        {"leg_joint": ramp((0, 0), (1, -60))},
        {"raised foot": {"leg_joint": wave(30, 1, -30)}, "air": {"lift": HOPS}},
    ),
    (pose.get_up, {"pitch": ramp((0, 0), (2, 90))}, {"height": {"right_knee": -120, "left_knee": -120}}),
    (
        pose.play_dead,
        {"pitch": ramp((0, 0), (1, -172))},
        {"tilt": {"pitch": 120}, "still": {"fthigh": wave(30)}},
    ),
    (pose.kneel, KNEEL, {"left knee": {"thigh_left_joint": -60}, "tilt": {"pitch": 40}}),
    (
        pose.curl,
        {"motor1_rot": -70, "motor2_rot": -80},
        {"same side": {"motor2_rot": 80}, "travel": {"motor1_rot": wave(20, 1, -70)}},
    ),
    (
        pose.sit_up,
        {"pitch": ramp((0, 0), (1, 85)), "right_hip_y": -90, "left_hip_y": -90},
        {"tilt": {"pitch": 40}, "seated": {"right_hip_y": 0, "left_hip_y": 0}},
    ),
    (
        pose.tiptoe,
        {"foot_joint": ramp((0, 0), (1, -30))},
        {
            "toe-down": {"foot_joint": 30},
            "least toe-down": {"foot_joint": wave(15, 1, -15)},
            "air": {"lift": HOPS},
        },
    ),
    (
        pose.legs_up,
        ARMS_BESIDE | {"right_hip_y": ramp((0, 0), (1, -85)), "left_hip_y": ramp((0, 0), (1, -85))},
        {
            "left leg": {"left_hip_y": -45},
            "right leg": {"right_knee": -60},
            "chest": {"pitch": 50, "right_hip_y": -110, "left_hip_y": -110},
            "lying down": dict.fromkeys(ARMS_BESIDE, 0),
            "still": {"left_hip_y": wave(20, 1, -90)},
        },
    ),
    (balance.pole, {"hinge": wave(5)}, {"lean": {"hinge": ramp((4, 0), (5, 60))}}),
    (balance.poles, {"hinge": wave(5), "hinge2": 360}, {"lean": {"hinge2": 180}}),
    (
        balance.park,
        {"slider": ramp((0, 0), (2, 0.5))},
        {"place": {"slider": 1}, "travel": {"slider": wave(0.1, 1, 0.5)}, "lean": {"hinge": 90}},
    ),
    (
        balance.shuttle,
        {"slider": wave(0.4, 4)},
        {"trips": {"slider": wave(0.25, 4)}, "furthest": {"slider": wave(0.8, 4)}, "lean": {"hinge": 180}},
    ),
    (
        balance.swing_up,
        {"hinge": ramp((0, 0), (2, 200), (4, 120), (6, 360))},
        {
            "below the cart": {"hinge": wave(5), "hinge2": ramp((0, 0), (4, 360))},
            "lean": {"hinge": steady(180)},
            "lean of a pole": {"hinge2": ramp((4, 0), (6, 180))},
        },
    ),
    (
        acrobatics.jump,
        ANT | {"lift": lambda t: arcs(0.4, 1)(t) + arcs(0.11, 1.5)(t)},
        {"jumps": {"lift": arcs(0.4, 1, 2)}, "tilt": {"pitch": ramp((1, 0), (1.4, 180))}},
    ),
    (acrobatics.three_jumps, {"lift": arcs(0.2, 0.5, 1.5, 2.5)}, {"jumps": {"lift": arcs(0.2, 0.5, 1.5)}}),
    (acrobatics.backflip, BACKFLIP, FLIP_MISSES),
    (acrobatics.hopper_backflip, BACKFLIP, FLIP_MISSES),
    (
        acrobatics.front_flips,
        {"pitch": ramp((0.5, 0), (1.3, 360), (2, 360), (2.8, 720)), "lift": arcs(0.8, 0.5, 2, seconds=0.8)},
        {
            "rotation": {"pitch": ramp((0.5, 0), (1.3, 360))},
            "upside down": {"lift": arcs(0.8, 0.5, seconds=0.8)},
        },
    ),
    (
        sequence.run_and_stop,
        {"x": ramp((0, 0), (5, 12))},
        {"time for which": {"x": ramp((0, 0), (3, 8))}, "speed": {"x": ramp((0, 0), (5, 3))}},
    ),
    (
        sequence.flip_and_run,
        BACKFLIP | {"x": ramp((2, 0), (6, 10))},
        {
            "speed": {"x": 0},
            "before the flip": {
                "x": steady(2.5),
                "pitch": ramp((2.6, 0), (3.4, -360)),
                "lift": arcs(0.8, 2.6, seconds=0.8),
            },
        },
    ),
    (
        sequence.turn_and_walk,
        TROT | {"yaw": ramp((0, 0), (2, 90)), "y": ramp((2, 0), (6, 3))},
        {
            "turn to the left": {"yaw": ramp((0, 0), (2, 130))},
            "before the turn": {"x": ramp((0, 0), (1, 1.5))},
            "speed": {"x": ramp((2, 0), (6, 3)), "y": 0},
        },
    ),
    (
        sequence.there_and_back,
        STRIDE | {"x": ramp((0, 0), (3, 2), (6, 0))},
        {"back afterwards": {"x": ramp((0, 0), (3, 2))}, "forward": {"x": ramp((0, 0), (3, -2), (6, 0))}},
    ),
    (
        sequence.go_and_stop,
        {"x": ramp((0, 0), (2.5, 5.3))},
        {"distance": {"x": ramp((0, 0), (2.5, 6.5))}, "still": {"x": steady(1.25)}},
    ),
    (
        sequence.touch_and_return,
        TARGET | {"joint1": ramp((0, 0), (0.8, 90), (1.6, 0))},
        {
            "gap": {"joint1": ramp((0, 0), (0.8, 70), (1.6, 0))},
            "started": {"joint1": ramp((0, 0), (0.8, 90))},
        },
    ),
    (
        reaching.reach,
        TARGET | {"joint1": ramp((0, 0), (0.5, 90))},
        {"first second": {"joint1": steady(70)}, "final": {"joint1": steady(150)}},
    ),
    (reaching.touch, AT_HAND, {"gap": {"r_shoulder_lift_joint": 12}}),
    (reaching.push, {"obj_slidey": ramp((0, -0.25), (2, -0.04))}, {"goal": {"obj_slidey": wave(0.3, 4)}}),
    (
        reaching.go_to,
        until(3, TROT) | {"x": ramp((0, 0), (3, 3.2)), "y": ramp((0, 0), (3, 1.9))},
        {"place": {"y": ramp((0, 0), (3, -2))}, "still": {"x": steady(0.75)}},
    ),
    (
        reaching.trace_circle,
        trace(0.1, 0.1, rate=-2),
        {
            "diameter": trace(0.06, 0.06),
            "range": trace(0.13, 0.07),
            "from the centre": trace(0.1, 0.1, centre=0.15),
            "slowest": until(5, trace(0.1, 0.1, rate=4)),
        },
    ),
]


def missed(check, motion):
    return [d.what for d in check.demands(posed(check.env_id, check.seconds, **motion)) if not d.met]


@pytest.mark.parametrize(("check", "right", "misses"), CASES, ids=[case[0].instruction for case in CASES])
def test_a_check_passes_the_behaviour_and_fails_its_near_misses(check, right, misses):
    assert missed(check, right) == []
    for words, change in misses.items():
        assert words in "; ".join(missed(check, right | change))


def test_every_mujoco_check_has_a_posed_case():
    assert {case[0] for case in CASES} == {check for check in REFERENCES if "Isaac" not in check.env_id}
