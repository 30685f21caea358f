"""The library's skills nearest to a wish, as worked examples in a model's prompt."""

from collections.abc import Callable

from p2p.envs.robot import Robot
from p2p.judges.criteria import Criteria
from p2p.llm.agents.prompts import criteria_json
from p2p.reward_templates import reader
from p2p.reward_templates.composer import Composition
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.reward_file import routes, write_reward
from p2p.reward_templates.skill import library
from p2p.store.session import Session

MOST_EXAMPLES, MOST_CONSIDERED = 2, 6
CRITERIA_CHARACTERS, REWARD_CHARACTERS = 2300, 3300
HEADING = (
    "# Examples for nearby requests\n\n"
    "These come from a library of skills, sized for this robot. They are not the answer: the wish may ask "
    "for more, less or something else. Take only what fits it."
)


def criteria_examples(session: Session, robot: Robot) -> list[str]:
    """A section of the prompt, or none."""
    return _section(session, robot, CRITERIA_CHARACTERS, lambda c: criteria_json(Criteria(**c.criteria())))


def reward_examples(session: Session, robot: Robot) -> list[str]:
    """A section of the prompt, or none."""
    return _section(
        session, robot, REWARD_CHARACTERS, lambda c: f"```python\n{write_reward(c, None, routes(c)[0])}```"
    )


def _section(session: Session, robot: Robot, room: int, show: Callable[[Composition], str]) -> list[str]:
    wish, shown = session.history.request.intent, list[str]()
    words, conditions = set(wish.lower().split()), session.history.request.conditions
    try:
        for skill in [library()["imitate"]] if robot.clip else reader.nearest(wish, MOST_CONSIDERED):
            if len(shown) < MOST_EXAMPLES and (accepted := reader.examples(skill, robot)):
                sentence = max(accepted, key=lambda example: len(words & set(example.split())))
                composition = reader.read(sentence, robot).composition
                example = f'For "{sentence}":\n{show(composition)}'
                if len(example) <= room and composition.conditions(conditions) == conditions:
                    shown.append(example)
                    room -= len(example)
    except Refusal as refusal:  # a fault in a person's own skills need not stop a model
        session.notice(f"The model is not shown every example skill. {refusal.reason}")
    return ["\n\n".join([HEADING, *shown])] if shown else []
