from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import stance
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill
from p2p.reward_templates.skills.stand import stand


@skill(
    {
        "balance": {},
        "rear up": {"usual_limbs": "back legs"},
        "handstand": {"usual_limbs": "hands"},
        "(stand) flamingo (pose/stance/style), one/single legged/leg stand/stance/balance": {
            "usual_limbs": "one leg"
        },
    },
    descriptions="""
    It shifts and bears all its weight onto the supporting, remaining legs or feet, front or back, which is
    planted on the floor.
    It lifts one or the other legs or feet up off the floor, and holds them clear in the air, like a flamingo.
    It rears and tips its torso up, angled from the horizontal, with its nose in the air.
    It stands there and keeps its balance.
    Never let anything else, or the other, lifted leg or foot, touch the floor, or put it down.
    Never hop, jump or collapse.
    """,
    examples=["balance on one leg", "stand on the back legs", "do a handstand", "stand on three legs"],
    parameters=("idle",),
    absorbs=["stand"],
    passed_on=["Walker2d-v5"],
)
def balance(r: Recipe) -> None:
    """On any of its feet. The others stay 0.15 H up and nothing else touches. The torso is above 0.8 H, and
    tips 45° or more in a handstand."""
    if not r.support:
        return stand.write(r)
    r.doing.append("stand" + " still" * r.has("still"))
    r.lasts(6.0 if r.first else 3.0, stance.SETTLE)
    r.accept("steadily", "endless")
    if r.has("still"):
        stance.hold_still(r, stance.SETTLE, slack=3)
    else:
        stance.stay_in_place(r, weight=0.3, settle=stance.SETTLE)
        if {*r.support} <= {
            *r.robot.roles.get("front_feet", ())
        }:  # nose down, it creeps, which distance tells too late
            r.term("rooted", 0.7, lambda s: terms.near(terms.drift(s), 0, 0.1 * r.body.speed))
    stance.keep_stance(r)
    return None
