"""Causes in a person's robot file. `robot_checks` measures and corrects each."""

import math
from functools import partial

from p2p.triage_agent.causes.registry import Cause, Change, Known, Suspicion, register

FAULTS = {
    "strengthen_motors": ("motors_too_weak", "The motors are too weak for the robot's weight."),
    "soften_motors": (
        "motors_too_strong",
        "The motors are so strong that any action throws the robot about.",
    ),
    "restore_action_range": (
        "wrong_action_range",
        "Actions cover too little of the motors' range, or far more.",
    ),
    "widen_joint_ranges": ("joint_ranges_too_narrow", "The joints' limits leave too little room to move."),
    "loosen_joints": ("joints_too_stiff", "Damping, springs, friction or rotors hold the joints back."),
    "drive_every_joint": ("joint_without_motor", "A joint that the task needs has no actuator."),
    "turn_joint_axis": (
        "wrong_joint_axis",
        "A joint of the arm turns about the wrong axis to reach its target.",
    ),
    "move_the_target": ("target_out_of_reach", "The target is further away than the arm can reach."),
    "clear_the_body": (
        "body_rests_on_floor",
        "The body lies on the floor, which its limbs or wheels cannot reach.",
    ),
    "restore_friction": ("wrong_friction", "The robot has no grip on the floor."),
    "restore_gravity": ("wrong_gravity", "Gravity is not the earth's."),
    "shorten_time_step": ("simulation_blows_up", "The physics time step is too long for the model."),
    "raise_control_rate": ("control_too_slow", "The policy acts too seldom to control the robot."),
    "restore_start": ("bad_start", "Episodes start from a state that the robot cannot recover from."),
    "drop_randomisation": ("too_much_randomisation", "Training is randomised beyond what can be learned."),
}
"""By correction."""
OUT_OF_REACH, WITHIN_REACH = 0.5, 0.75
"""Shares of the way from doing nothing to the goal."""
UNSEEN_BY_PLANS = ("soften_motors", "raise_control_rate", "restore_start", "drop_randomisation")
"""A planner knows the future and has one start, so it can succeed where these defeat a learner."""


def _suspect(correction: str, known: Known) -> Suspicion | None:
    if not (fix := known.by_id.get(f"robot.{correction}.fix")):
        return None
    facts, severity = [f"robot.{correction}"], known.value(f"robot.{correction}")
    weight = 5 + min(math.log2(severity), 3) if severity >= 1 else severity
    reach, corrected = known.value("plan.reach", math.nan), known.value(f"robot.{correction}.plan", math.nan)
    if correction == "shorten_time_step" and known.value("train.blow_ups"):
        facts, weight = [*facts, "train.blow_ups"], weight + 2
    if not math.isnan(corrected):
        facts += ["plan.reach", f"robot.{correction}.plan"]
        weight += 6 * (corrected - reach) - (correction not in UNSEEN_BY_PLANS)
    elif reach > WITHIN_REACH and correction not in UNSEEN_BY_PLANS:
        weight -= 2.5
    return Suspicion(max(weight, 0), facts, [Change(fix.text, robot=True)])


for _correction, (_name, _text) in FAULTS.items():
    _how = f"Change a copy of the robot as the fact robot.{_correction}.fix says, in a new session."
    register(
        Cause(
            _name,
            "environment",
            _text,
            _correction,
            "the robot's model",
            _how,
            partial(_suspect, _correction),
        )
    )
