"""Made-up records of the sizes that real ones have. Nothing here is trained or measured."""

from random import Random

from p2p.judges.code_judge import CodeReport, Measured
from p2p.judges.criteria import Criteria, Criterion
from p2p.store.calls import ModelCall
from p2p.training.results import TermStats, Update

NAMES = ("speed", "height", "upright", "steps", "landing", "effort", "stillness")
PPO = ("approx_kl", "clip_fraction", "value_loss", "entropy_loss", "explained_variance", "std")
SECONDS, DT = 4.0, 0.05
CRITERIA = Criteria(
    reading="Run forward, upright and without stalling.",
    seconds=SECONDS,
    criteria=[
        Criterion(name=name, sentence=f"Its {name} stays as it was asked to.", measure="speed", at_least=1.0)
        for name in NAMES
    ],
)


def reward(random: Random) -> str:
    lines = [f'        "{name}_{n}": {n} * s.root_lin_vel[:, 0],' for name in NAMES for n in range(8)]
    head = [f'PARAMS = {{"speed": {random.random():.3f}}}', "", "def reward(s, p, mem):", "    return {"]
    return "\n".join([*head, *lines, "    }", ""])


def update(random: Random, steps: int) -> Update:
    terms = {name: TermStats(mean=random.random(), std=random.random(), min=-1, max=1) for name in NAMES}
    ppo = {name: random.random() for name in PPO}
    return Update(
        steps=steps, seconds=steps / 1e4, ppo=ppo, terms=terms, diverged=0, episode_return=steps / 1e3
    )


def report(random: Random, skill: float, episodes: int) -> CodeReport:
    """With a `skill` above about 1.1, every episode passes."""
    measured = []
    for criterion in CRITERIA.criteria:
        values = [skill + random.uniform(-0.1, 0.1) for _ in range(episodes)]
        scores = [criterion.grade(value) for value in values]
        measured.append(Measured(name=criterion.name, unit="m/s", values=list(values), scores=scores))
    rows = list(zip(*(result.scores for result in measured), strict=True))
    return CodeReport(
        measured=measured,
        scores=[sum(row) / len(row) for row in rows],
        passes=[min(row) == 1 for row in rows],
    )


def call(random: Random, key: str, purpose: str) -> ModelCall:
    return ModelCall(
        key=key,
        index=0,
        purpose=purpose,
        model="openai:made-up",
        prompt="A line of the prompt.\n" * 450,
        reply="A line of the reply.\n" * 120,
        response="-" * 2500,
        input_tokens=random.randrange(2000, 9000),
        output_tokens=random.randrange(300, 2000),
        cost_usd=random.uniform(0.005, 0.05),
        seconds=random.uniform(3, 40),
    )


def term_series(random: Random) -> dict[str, list[float]]:
    return {name: [random.random() for _ in range(round(SECONDS / DT))] for name in NAMES}
