"""What a viewer can see of one episode, and the figures that follow from it. Arrays run over time."""

from dataclasses import dataclass, replace

import numpy as np

TOUCH = 0.005
"""A gap, in m, below which a part is on the floor."""
CLEAR = 0.02
"""A gap, in m, above which a viewer sees daylight."""


@dataclass(frozen=True)
class Motion:
    dt: float
    standing: float
    """The torso's height when the robot stands, in m."""
    feet: tuple[str, ...]
    trunk: tuple[str, ...]
    """The parts that touch the floor only if it has fallen."""
    body: tuple[str, ...]
    """All of the robot's parts, without task objects."""
    height: np.ndarray
    """Of the torso above the ground, in m."""
    axes: np.ndarray
    """(T, 3, 3) the torso's forward, left and up directions, as columns."""
    places: dict[str, np.ndarray]
    """(T, 3) each part's centre, in m."""
    gaps: dict[str, np.ndarray]
    """From each part's lowest point to the floor, in m."""
    hinges: np.ndarray
    """(T, hinges) in degrees, counting whole turns."""
    slides: np.ndarray
    """(T, slides) in m."""
    reach: np.ndarray
    """Between the surfaces of an arm's hand and of what it reaches for, in m. NaN without an arm."""
    pinched: np.ndarray
    """Whether two fingers touch that thing from opposite sides."""
    ground: np.ndarray
    """The ground's height under the torso, in m."""
    commands: np.ndarray
    """(T, 3) the m/s forward, m/s left and rad/s to the left that were asked for. NaN if none were."""
    pushes: np.ndarray
    """By how much a push changed a stock Gymnasium robot's level velocity in each step, in m/s."""

    def __getitem__(self, frames: slice) -> "Motion":
        arrays = ("height", "axes", "hinges", "slides", "reach", "pinched", "ground", "commands", "pushes")
        return replace(
            self,
            places={name: place[frames] for name, place in self.places.items()},
            gaps={name: gap[frames] for name, gap in self.gaps.items()},
            **{name: getattr(self, name)[frames] for name in arrays},
        )

    @property
    def seconds(self) -> float:
        return (len(self.height) - 1) * self.dt

    def frames(self, seconds: float) -> int:
        return max(round(seconds / self.dt), 1)

    def after(self, seconds: float) -> "Motion":
        return self[self.frames(seconds) :]

    def last(self, seconds: float) -> "Motion":
        return self[-self.frames(seconds) - 1 :]

    @property
    def second_half(self) -> "Motion":
        return self.last(self.seconds / 2)

    @property
    def path(self) -> np.ndarray:
        """(T, 2) the middle of the robot, seen from above. It sways less than any one part."""
        return np.mean([self.places[name][:, :2] for name in self.body], axis=0)

    @property
    def strayed(self) -> np.ndarray:
        """The distance from where it began, in m."""
        return np.linalg.norm(self.path - self.path[0], axis=1)

    @property
    def tilt(self) -> np.ndarray:
        """Of the torso from upright, 0 to 180 degrees."""
        return np.degrees(np.arccos(self.axes[:, 2, 2].clip(-1, 1)))

    @property
    def pitch(self) -> np.ndarray:
        """Of a planar robot, in degrees, counting whole turns. Nose down, as in a front flip, is positive."""
        return bearing(self.axes[:, 0, 0], -self.axes[:, 2, 0])

    @property
    def heading(self) -> np.ndarray:
        """In degrees to the left of +x, counting whole turns. Leaning forward does not change it."""
        return bearing(self.axes[:, 1, 1], -self.axes[:, 0, 1])

    def gap(self, *names: str) -> np.ndarray:
        """The least gap to the floor of these parts, or of the whole robot."""
        return np.min([self.gaps[name] for name in names or self.body], axis=0)

    def flights(self) -> list[float]:
        """The greatest clearance, in m, of each flight that starts and ends on the floor."""
        gap = self.gap()
        return [float(gap[a:b].max()) for a, b in runs(gap > TOUCH) if a > 0 and b < len(gap)]

    def rates(self, values: np.ndarray, seconds: float) -> np.ndarray:
        """The mean rate of change of `values` over every stretch of that length."""
        span = min(self.frames(seconds), len(values) - 1)
        return (values[span:] - values[:-span]) / (span * self.dt)

    def rate(self, values: np.ndarray) -> float:
        return float(values[-1] - values[0]) / self.seconds


def bearing(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The direction of a moving vector in degrees, counting whole turns."""
    return np.degrees(np.unwrap(np.arctan2(y, x)))


def wrapped(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180


def percent(flags: np.ndarray) -> float:
    return 100 * float(np.mean(flags))


def runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """The start and the end (exclusive) of each stretch of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def crossings(values: np.ndarray, low: float, high: float) -> int:
    """How often `values` goes all the way from below `low` to above `high`, or back."""
    sides = (values > high)[(values < low) | (values > high)]
    return int(np.count_nonzero(np.diff(sides)))
