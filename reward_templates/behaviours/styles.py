"""Modifiers that can go with most actions: softly, smoothly, upright, and what must not happen."""

from p2p.reward_templates.intent import AERIAL, Action
from p2p.reward_templates.stage import Stage

STYLES = ("softly", "smoothly", "upright", "no_falls", "no_flips", "grounded")
PACES = {"slow": "slowly", "fast": "fast", "flat out": "as fast as it can"}
PHRASES = {
    "in_place": "in place",
    "still": "staying there",
    "straight": "in a straight line",
    "steadily": "steadily",
    "endless": "without stopping",
    "softly": "softly",
    "smoothly": "smoothly",
    "upright": "staying upright",
    "no_falls": "without falling",
    "no_flips": "without flipping",
    "grounded": "without leaving the floor",
}


def manner(asked: Action, doing: str) -> str:
    """The modifiers of an action that its behaviour's own words, `doing`, leave out."""
    said = [
        phrase
        for name, phrase in PHRASES.items()
        if asked.has(name) and name not in doing and phrase.split()[-1] not in doing
    ]
    for word, figures in (("pace", ("speed", "rate")), ("high", ("height",))):
        if asked.has(word) and asked.has(*figures):
            said.insert(0, f'with your figure in place of "{asked.words[word]}"')
        elif asked.has(word) and word == "pace":
            said.insert(0, PACES[asked.options[word]])
    return "".join(f", {phrase}" for phrase in said)


def apply_styles(action: Action, stage: Stage) -> None:
    robot, aerial = stage.robot, bool(stage.verbs & set(AERIAL))
    soft = action.take("softly")
    if soft and robot.feet:
        limit = 4.0 if aerial else 2.0
        stage.term("impact", -0.5, f"terms.impact(s, {0.7 * limit:g})")
        sentence = f"Never meets the floor harder than {limit:g} times its weight."
        settled = 0.0 if stage.start else 0.5  # the drop from the start state is not its doing
        stage.criterion("soft", sentence, "impact", "impact", at_most=limit, scale=2 * limit, start=settled)
    if action.take("smoothly") or (soft and not robot.feet):
        stage.term("jerk", -1.0, "terms.jerk(s)")
        stage.criterion(
            "smooth", "Its actions change smoothly.", "action_change", "jerk", at_most=0.12, scale=0.3
        )
    if "upright" in stage.terms and action.take("upright"):
        stage.term("upright", 0.8, stage.terms["upright"][1])
        start = 0.0 if robot.starts_upright or stage.start else 3.0
        sentence = "Keeps its torso within 15° of upright on average."
        stage.criterion("level", sentence, "tilt", "upright", at_most=15.0, scale=45.0, start=start)
    if "stays_up" in stage.remedies:
        action.accept("no_falls", "no_flips")
    if robot.feet and not aerial and action.take("grounded"):
        stage.term("grounded", -1.0, "terms.airborne(s)")
        sentence = "Keeps a foot on the floor."
        stage.criterion("grounded", sentence, "airborne", "grounded", at_most=0.02, scale=0.5)
    if robot.feet and (parts := action.take("off_floor")):
        quoted, named = ", ".join(f'"{part}"' for part in parts), " and ".join(parts)
        stage.term("off_floor", -1.0, f"s.touched({quoted})")
        start = 0.0 if robot.starts_upright or stage.start else 3.0
        sentence, args = f"Keeps its {named} off the floor.", {"parts": list(parts)}
        stage.criterion(
            "off_floor", sentence, "touching", "off_floor", args=args, at_most=0.0, scale=0.3, start=start
        )
        stage.manner.append(f"with its {named} off the floor")
