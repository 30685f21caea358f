"""When a policy's episodes prove that it is reliable."""

import math
from statistics import NormalDist

from p2p.judges.code_judge import PASS_SHARE

UNRELIABLE, RELIABLE = 0.7, 0.9
FALSE_PASS_RISK = 0.05
BATCH_EPISODES, MOST_EPISODES = 32, 256
Z = NormalDist().inv_cdf(0.975)


def proven(passes: int, episodes: int, attempt: int) -> bool:
    """Whether these episodes prove a policy reliable, however many policies were tried before it.

    This is Wald's sequential probability ratio test, of `UNRELIABLE` against `RELIABLE`. By Ville's
    inequality, a policy no better than `UNRELIABLE` reaches a likelihood ratio of 1 / risk with a probability
    of at most that risk, whenever the test is stopped. A session's attempts share `FALSE_PASS_RISK`.

    `attempt` counts from 1. It is 0 for episodes that were used to choose the policy, which prove nothing.
    """
    if not attempt or episodes < BATCH_EPISODES or passes < PASS_SHARE * episodes:
        return False
    log_ratio = passes * math.log(RELIABLE / UNRELIABLE)
    log_ratio += (episodes - passes) * math.log((1 - RELIABLE) / (1 - UNRELIABLE))
    risk = FALSE_PASS_RISK / (attempt * (attempt + 1))  # these sum to FALSE_PASS_RISK
    return log_ratio >= -math.log(risk)


def needs_more(passes: int, episodes: int, attempt: int) -> bool:
    """Whether another batch of episodes could still make it a pass."""
    hopeful = passes >= PASS_SHARE * episodes and episodes < MOST_EPISODES
    return hopeful and not proven(passes, episodes, attempt)


def wilson(rate: float, size: float) -> tuple[float, float]:
    """The 95% confidence interval of a rate that was seen in `size` independent cases."""
    centre = rate + Z**2 / (2 * size)
    reach = Z * math.sqrt(rate * (1 - rate) / size + Z**2 / (4 * size**2))
    low, high = (round((centre + side * reach) / (1 + Z**2 / size), 6) for side in (-1, 1))
    return abs(low), high  # rounding can leave -0.0
