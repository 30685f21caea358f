from p2p.reward_templates.inline import terms
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "balance/stabilize/stabilise (both/two/double) (inverted) pole/pendulum/rod/stick, "
    "keep/hold/maintain (both/two/double) (inverted) pole/pendulum/rod/stick (in) "
    "balanced/balance/upright/up/vertical/standing/from_falling (over/up), "
    "(don't/do_not/never) let pole/pendulum/rod/stick fall/drop/tip/topple (over), "
    "pole/pendulum/rod/stick stay/remain (in) balanced/upright/up/vertical, cart pole, "
    "pole/pendulum balance",
    descriptions="""
    It moves, slides and pushes the cart left and right, back and forth along the rail, under the pole to
    catch it whenever it leans or tips.
    It makes small corrections with force, to keep the pole and its angle balanced near vertical, standing up.
    The pole stays upright on the cart, about its equilibrium.
    Never let the pole drop, tip or fall over.
    """,
    examples=["keep the pole balanced"],
    passed_on=["InvertedPendulum-v5"],
)
def balance_poles(r: Recipe) -> None:
    """Every pole is within 15° of upright after 1.5 s."""
    r.require("poles" in r.robot.roles, "has no poles to balance")
    r.lasts(10.0)
    r.doing.append("keep every pole upright")
    r.term("balance", 1.0, lambda s: terms.near(s.tilt("poles"), 0, 0.2))
    r.term("centred", 0.3, lambda s: terms.near(s.root_pos[:, :2].norm(dim=1), 0, 0.3))
    r.fails(lambda s: s.tilt("poles") > 0.8)
    claim, meets = "Every pole stays within 15° of upright.", ["upright", "steadily", "endless"]
    r.demand(
        "balanced",
        claim,
        "balanced",
        "balance",
        args={"max_tilt": 15.0},
        at_least=1.0,
        start=1.5,
        weight=3,
        meets=meets,
    )
    r.demand(
        "never_falls",
        "No pole ever falls.",
        "balanced",
        "balance",
        args={"max_tilt": 60.0},
        at_least=1.0,
        meets=["no_falls"],
    )
    if r.has("still", "in_place"):
        r.doing[-1] += " with the cart still"
        fields = {"unit": "m/s", "axis": "motion", "scale": 1.0, "start": 3.0, "meets": ["still", "in_place"]}
        calm = r.demand(
            "still", "The cart holds still: its parts move at {}.", "motion", "still", at_most=0.1, **fields
        )
        r.term("still", 0.5, lambda s: terms.still(s, 2 * (calm.most or 0.1)))
