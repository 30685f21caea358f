from p2p.reward_templates.directions import TROT
from p2p.reward_templates.motions import gait, locomotion, stance
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill


@skill(
    "march, high step/knees, step high, prance",
    descriptions=locomotion.DESCRIPTIONS
    + gait.STEPPING
    + """
    It lifts each knee, leg and foot high up, alternately left and right, like a soldier on parade.
    """,
    examples=["march in place", "march forward"],
    parameters=locomotion.PARAMETERS,
    group="travel",
    absorbs=locomotion.ABSORBS,
    passed_on=["Walker2d-v5"],
)
def march(r: Recipe) -> None:
    """The feet take turns, and each rises 0.15 H again and again. In place, or at 0.1 to 0.5 V."""
    gait.require_legs(r, "march")
    if r.has("in_place"):
        r.require_standing()
        r.lasts(8.0)
        r.doing.append("march in place")
        r.accept("steadily", "endless")
        stance.stay_in_place(r, weight=0.5)
        going = locomotion.Travel(0, 0, {"start": stance.SETTLE})
    else:
        going = locomotion.travel(r, "march", 0.1, 0.2, 0.5)
    r.accept("high")
    gait.keep_rhythm(r, going, beats=3.2, firmness=1.5, lift=0.4)
    gait.keep_phases(r, going, TROT)
    high, seconds = rough(0.15 * r.body.height), going.window.get("end", r.seconds) - going.window["start"]
    for index, foot in enumerate(r.robot.feet, 1):
        claim = f"Lifts {foot} {high:g} m, again and again."
        fields = {"args": {"of": "clearance", "a": foot, "low": high / 4, "high": high}, **going.window}
        r.demand(f"lifts{index}", claim, "repetitions", "lifting", at_least=max(seconds // 2, 1), **fields)
    locomotion.keep_up(r, going)
