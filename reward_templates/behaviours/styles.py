"""Modifiers that can go with most actions: softly, smoothly, upright, and what must not happen."""

from p2p.reward_templates.intent import AERIAL, Action
from p2p.reward_templates.stage import Stage


def apply_styles(action: Action, stage: Stage) -> None:
    robot, aerial = stage.robot, bool(stage.verbs & set(AERIAL))
    soft = action.take("softly")
    if soft and robot.feet:
        limit = 4.0 if aerial else 2.0
        stage.term("impact", -0.5, f"terms.impact(s, {0.7 * limit:g})")
        sentence = f"Never meets the floor harder than {limit:g} times its weight."
        settled = 0.0 if stage.start else 0.5  # the drop from the start state is not its doing
        stage.criterion("soft", sentence, "impact", "impact", at_most=limit, scale=2 * limit, start=settled)
        stage.reading.append("softly")
    if action.take("smoothly") or (soft and not robot.feet):
        stage.term("jerk", -1.0, "terms.jerk(s)")
        stage.criterion(
            "smooth", "Its actions change smoothly.", "action_change", "jerk", at_most=0.12, scale=0.3
        )
        stage.reading.append("smoothly")
    if "upright" in stage.terms and action.take("upright"):
        stage.term("upright", 0.8, stage.terms["upright"][1])
        start = 0.0 if robot.starts_upright or stage.start else 3.0
        sentence = "Keeps its torso within 15° of upright on average."
        stage.criterion("level", sentence, "tilt", "upright", at_most=15.0, scale=45.0, start=start)
        stage.reading.append("upright")
    if "stays_up" in stage.remedies:
        action.take("no_falls")
        action.take("no_flips")
    if robot.feet and not aerial and action.take("grounded"):
        stage.term("grounded", -1.0, "terms.airborne(s)")
        sentence = "Keeps a foot on the floor."
        stage.criterion("grounded", sentence, "airborne", "grounded", at_most=0.02, scale=0.5)
        stage.reading.append("without leaving the floor")
    if robot.feet and (word := action.take("off_floor")):
        part = {"body": "torso", "belly": "torso"}.get(word, word)
        known = [*robot.roles, *(p.name for p in robot.parts)]
        stage.require(part in known, f"has no part called {word!r}, only {', '.join(known)}")
        stage.term("off_floor", -1.0, f's.touching("{part}")')
        sentence, args = f"Its {part} never touches the floor.", {"parts": part}
        stage.criterion("off_floor", sentence, "touching", "off_floor", args=args, at_most=0.0, scale=0.3)
        stage.reading.append(f"with its {part} off the floor")
