from p2p.envs.conditions import usual_velocities
from p2p.envs.robot import VELOCITY
from p2p.reward_templates.inline import StagedState, Tensor, terms
from p2p.reward_templates.motions import gait, locomotion, stance
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill

ASKED = "(random/drawn/given/commanded/target) (velocity/speed/joystick/gamepad/remote/walking)"


@skill(
    f"follow/track/obey {ASKED} commands, follow/track/obey joystick/gamepad (inputs), "
    "follow/track/match commanded velocity/velocities/speed, joystick (walking/locomotion/control/policy), "
    "walk/move/go as/where commanded/told",
    descriptions="""
    It walks forward, backward and sideways, and turns, at the linear and angular velocity that is commanded.
    It stands still when the command is zero.
    Never stumble, trip or collapse.
    """,
    examples=["follow velocity commands", "follow velocity commands at up to 0.5 m/s"],
    parameters=("speed", "speed_bound"),
    group="travel",
    absorbs=("walk", "move", "balance"),
    passed_on=["Ant-v5", "Unitree Go1", "Unitree Go2"],
)
def follow(r: Recipe) -> None:
    """A joystick policy. Within a second of each drawn command, its mean velocity is within 0.12 V of it,
    and its rate of turn within 0.25 rad/s."""
    r.require(r.robot.freedoms, "has a fixed base, so it cannot travel")
    r.require(r.robot.feet, "has no legs to follow them on")
    r.require_standing()
    r.require(r.take("speed_bound") != "least", "can be given only a top speed for its commands")
    top, natural = r.take("speed"), r.body.speed
    r.require(0.05 <= (top or 1) <= 4 * natural, f"can be asked for 0.05 to {4 * natural:.1f} m/s")
    given = next((command for command in r.robot.commands if command.name == VELOCITY), None)
    if r.robot.agent:  # its task has commands of its own
        r.require(given and given.size == 3 and not top, f"has no {VELOCITY} command that could be set so")
        r.doing.append("follow its task's velocity commands")
    else:
        kept = given and not top and list(zip(given.low, given.high, strict=True))
        ranges = r.course.commands[VELOCITY] = kept or usual_velocities(r.robot, top)
        ways = zip(ranges, ("m/s forward or back", "m/s sideways", "rad/s of turn"), strict=True)
        words = ", ".join(f"{most:g} {way}" for (_, most), way in ways if most)
        r.doing.append(f"follow drawn velocity commands of up to {words}")
        top = ranges[0][1]
    r.accept("steadily", "endless")
    r.lasts(16.0)
    r.training_seconds, r.course.turned = 12.0, "yaw" in r.robot.freedoms
    r.pays_at_once(within=0.5)

    def error(s: StagedState) -> Tensor:
        return terms.velocity(s) - s.command(VELOCITY)

    # A robot that stands still must miss most commands, however slow they are.
    slack = rough(min(0.12 * natural, 0.3 * (top or natural)))
    claim, fields = (
        "Holds each commanded velocity, off by {}.",
        {"unit": "m/s", "weight": 3, "scale": 5 * slack},
    )
    off = r.demand("tracks", claim, "velocity_error", "tracking", at_most=slack, **fields)
    width = r.param("tracking_width", 2 * (off.most or slack))
    r.term("tracking", 3.0, lambda s: terms.near(error(s)[:, :2].norm(dim=1), 0, width))
    if "yaw" in r.robot.freedoms:
        claim, fields = (
            "Holds each commanded rate of turn, off by {}.",
            {"unit": "rad/s", "weight": 2, "scale": 1.0},
        )
        off = r.demand("turns", claim, "turn_rate_error", "turning", at_most=0.25, **fields)
        turning = r.param("turning_width", 2.4 * (off.most or 0.25))
        r.term("turning", 2.5, lambda s: terms.near(error(s)[:, 2], 0, turning))
        if r.robot.agent is None:
            r.observe("own_frame", lambda s: terms.own_frame(s))
    r.observe(VELOCITY, lambda s: s.command(VELOCITY))
    gait.keep_rhythm(r, locomotion.Travel(0, 0, {}), beats=2.6, firmness=1.25)
    r.only_while(lambda s: terms.commanded(s), "stepping", "lifting")
    if "step_clock" in r.inputs:
        period = r.param("step_period", r.params["step_period" + r.step.label])
        r.observe("step_clock", lambda s: terms.command_clock(s, period))
        r.term("placing", 3.0, lambda s: terms.placing(s, period))
    r.term("resting", 1.0, lambda s: ~terms.commanded(s) * terms.home_pose(s) * terms.still(s))
    r.term("posture", 0.5, lambda s: terms.home_pose(s) * terms.near(terms.height(s), 1, 0.15))
    stance.keep_stance(r)
    stance.keep_body_clear(r)
