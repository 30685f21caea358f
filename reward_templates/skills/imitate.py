from p2p.envs.clip import FASTEST, SLOWEST
from p2p.reward_templates.inline import terms
from p2p.reward_templates.recipe import TOLERANCE, Recipe, rough
from p2p.reward_templates.skill import skill

CLIP = "clip/motion/recording/capture/animation/reference"
SPEEDS = {None: 1.0, "moderate": 1.0, "slow": 0.7, "fast": 1.3}
LOOP_SECONDS = 10.0
UPRIGHT_TILT, UPRIGHT_HEIGHT = 0.6, 0.75
STILL = 0.01
"""In robot sizes: a clip whose parts move less is a held pose."""


@skill(
    {
        "imitate/copy/mimic/reproduce this/that (clip/motion), "
        f"imitate/copy/mimic/reproduce/follow/track {CLIP}, imitate/mimic, do this (motion), "
        "(move/walk/run/dance/jump/hop/kick/wave/go/do_it) (just/exactly) like this/that (clip/motion), "
        f"(move/walk/run/dance/jump/hop/kick/wave/go/do_it) like/as (in) {CLIP}": {},
        f"loop it/this/that/{CLIP}, looped, in/on a_loop/repeat": {"endless": True},
    },
    descriptions="It makes the same moves and steps as the clip shows.",
    examples=["imitate the clip", "like this, but slower", "loop it"],
    parameters=("pace", "count", "endless"),
    passed_on=["Humanoid-v5", "HalfCheetah-v5", "Hopper-v5"],
)
def imitate(r: Recipe) -> None:
    """With --motion. Its parts stay within 0.05 of its size of the clip's, and make 60% of their movement.
    It keeps to the clip's path, and its feet to the clip's contacts."""
    clip, size, pace = r.robot.clip, r.robot.size, r.take("pace")
    r.require(clip, "has been given no clip to imitate: pass one with --motion FILE")
    r.require(r.first and r.alone, "can imitate a clip only as its first step, and with nothing beside it")
    r.require(not (r.on_terrain or r.push), "imitates a clip on level ground, and is not pushed")
    r.require(pace in SPEEDS, 'needs a speed for the clip, such as "faster" or "twice as fast"')
    r.require("low" not in r.step.bounds, "cannot be asked for a clip at another height")
    assert clip
    count, moves = r.take("count", 1), clip.movement > STILL * size
    r.require(count >= 1 and count == int(count), "can do a clip only a whole number of times")
    loop = bool(r.take("endless") or count > 1 or r.asked_seconds)
    r.require(r.last or not loop, "can repeat a clip only as its last step")
    begins, speed = clip.lead_in[loop], SPEEDS[pace]
    when, playing = {"start": begins}, {"begins": begins, "loop": loop}
    if moves:
        band = {"at_least": speed * (1 - TOLERANCE), "at_most": speed * (1 + TOLERANCE), **when}
        claim = "Goes at {} times the clip's speed."
        bounds = r.demand("speed", claim, "clip_speed", args=playing, axis="speed", **band)
        speed = round(bounds.aim(speed), 2)
    r.require(SLOWEST <= speed <= FASTEST, f"can go at {SLOWEST:g} to {FASTEST:g} times the clip's speed")
    round_seconds = clip.seconds[loop] / speed
    r.require(count == 1 or not r.asked_seconds, "can be given a count for the clip or a time, not both")
    endless = loop and count == 1
    r.lasts(max(LOOP_SECONDS, 2 * round_seconds) if endless else count * round_seconds, begins)
    often = ", again and again" if endless else f", {count:g} times" * loop
    r.doing.append(
        f"imitate {clip.name}{often}" + (f", at {bounds} times its speed" if moves and speed != 1 else "")
    )

    fields = {"args": playing | {"speed": speed}, **when}
    near, claim = rough(0.05 * size), "Its parts are {} from the clip's, on average."
    r.demand("close", claim, "clip_error", at_most=near, unit="m", scale=3 * near, weight=3, **fields)
    claim = "Every part is {} from the clip's, on average."
    r.demand("every_part", claim, "clip_part_error", at_most=rough(2.4 * near), unit="m", **fields)
    claim, worst = (
        "At the worst moment, its parts are {} off.",
        fields | {"args": playing | {"speed": speed, "stat": "max"}},
    )
    r.demand("never_lost", claim, "clip_error", at_most=rough(3 * near), unit="m", scale=9 * near, **worst)
    if moves:
        claim = "Makes {} of the clip's movement."
        r.demand("moves", claim, "clip_match", at_least=0.6, scale=1.0, weight=2, **fields)
    if r.robot.freedoms:
        claim = "Strays from the clip's path by {} of the way."
        r.demand("path", claim, "clip_drift", at_most=0.2, scale=0.8, **fields)
    if r.robot.feet:
        claim = "Its feet are down and up with the clip's, {} of the time."
        r.demand("contacts", claim, "clip_contacts", at_least=0.8, **fields)
    if parts := list(clip.clear):
        r.term("clear", -1.0, lambda s: s.touched(*parts))
        claim, args = "Nothing meets the floor that the clip keeps off it.", {"parts": parts}
        r.demand("clear", claim, "touching", "clear", args=args, at_most=0.0, scale=0.5, **when)
    if r.robot.feet and clip.tilt < UPRIGHT_TILT and clip.low > UPRIGHT_HEIGHT:
        tilt, low = round(clip.tilt + 0.45, 2), round(clip.low - 0.15, 2)
        r.fails(lambda s: terms.fallen(s, tilt=tilt, low=low))
        r.demand("stays_up", "Stays on its feet, the right way up.", "upright", at_least=1.0, weight=2)
    if r.body.tippiness > 0.5:  # unaided, it only learns to fall slowly
        r.assist(lambda s: terms.harness(s, *terms.clip_velocity(s, begins, speed, loop).T))
        r.observe("footing", lambda s: terms.footing(s))
        r.observe("com_vel", lambda s: s.com_vel)
    r.accept("no_falls", "plural")
    r.steady, r.idle_passes = False, not (moves or begins)
    r.course.turned, r.course.lying = "yaw" in r.robot.freedoms, ""
    keyframe = {"time": begins, "clip": speed} | ({"loop": True} if loop else {})
    r.sketched(lambda flight: [keyframe], planned=False)
