"""Building blocks for rewards. Each takes the `State` and returns (num_envs,), about 0 to 1 unless it says.

A term's signature and docstring are shown to the model that writes rewards.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from p2p.envs.clip import VELOCITY_STEP, velocities
from p2p.envs.errors import UnknownName
from p2p.envs.robot import VELOCITY
from p2p.envs.state import State
from p2p.reward_templates.device import possibly
from p2p.reward_templates.directions import DIRECTIONS, FLIPS, TROT
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.object_terms import *  # noqa: F403

GRAVITY = 9.81
# As the judge defines flights and flips.
SHORTEST_FLIGHT = 0.08
AIRBORNE_MARGIN = math.radians(45)
MOST_JUMPS = 100
BRAKING_SECONDS = 0.7
CATCH = 0.83
"""Times a speed and a pendulum's time constant: how far ahead feet stop a fall."""


def near(value: Tensor, target: float | Tensor, width: float) -> Tensor:
    """1 at the target and 0.5 at `width` from it. Its long tails guide a policy that starts far away."""
    return (((value - target) / width).square() + 1).reciprocal()


def toward(value: Tensor, target: float) -> Tensor:
    """0 at 0, rising in a line to 1 at the (non-zero) target, then falling again; at least -1."""
    return (1 - (value / target - 1).abs()).clamp(min=-1)


def within(value: Tensor, least: float | None, most: float | None, width: float) -> Tensor:
    """1 between the bounds, of which either may be None, and 0.5 at `width` outside them."""
    return near(value, value.clamp(least, most), width)


def cycle(time: Tensor, period: float, times: int) -> Tensor:
    """From 0 to 1 and back in each `period`, so many times from time 0; 0 before and after."""
    return 0.5 - 0.5 * (math.tau * (time / period).clamp(0, times)).cos()


def during(s: State, start: float, end: float = math.inf) -> Tensor:
    """Bool: the clock is from `start` to `end` seconds. Multiply a term by it to make a stage."""
    return (s.time >= start - s.dt / 2) & (s.time < end - s.dt / 2)


def gain(mem: Memory, name: str, value: Tensor) -> Tensor:
    """How much `value` just beat its best of the episode; 0 at first. It sums to the rise, so no farming."""
    before = mem.get(name, value)
    mem[name] = torch.maximum(before, value)
    return mem[name] - before


def best(mem: Memory, name: str, value: Tensor) -> Tensor:
    """The largest `value` of the episode so far."""
    mem[name] = torch.maximum(mem.get(name, value), value)
    return mem[name]


def since(s: State, mem: Memory, name: str, value: Tensor, start: float) -> Tensor:
    """How much `value` has changed since the clock read `start`; 0 before."""
    mem[name] = torch.where(s.time < start + s.dt / 2, value, mem.get(name, value))
    return value - mem[name]


def speed(s: State, direction: str = "forward", own_heading: bool = False) -> Tensor:
    """m/s of the centre of mass: forward, backward, left or right, as it first faced or as it faces now."""
    angle = s.yaw * own_heading + DIRECTIONS[direction]
    return s.com_vel[:, 0] * angle.cos() + s.com_vel[:, 1] * angle.sin()


def velocity(s: State) -> Tensor:
    """(num_envs, 3): m/s forward and left as it faces, and rad/s of turn, like the command base_velocity."""
    return torch.cat([_as_it_faces(s, s.com_vel[:, 0], s.com_vel[:, 1]), s.root_ang_vel[:, 2:]], dim=1)


def commanded(s: State) -> Tensor:
    """Bool: the command base_velocity asks it to move: its numbers add up to over 0.05."""
    return s.command(VELOCITY).abs().sum(1) > 0.05


def drift(s: State) -> Tensor:
    """Horizontal speed in m/s."""
    return s.com_vel[:, :2].norm(dim=1)


def displacement(s: State, mem: Memory, start: float = 0.0) -> Tensor:
    """(num_envs, 2): metres forward and left, as it faces now, from where it was at `start` seconds."""
    x, y = (since(s, mem, f"{'xy'[axis]}_{start:g}", s.com_pos[:, axis], start) for axis in (0, 1))
    return _as_it_faces(s, x, y)


def way_to(s: State, x: float | Tensor, y: float | Tensor) -> Tensor:
    """(num_envs, 2): metres forward and left, as it faces now, to a point in world coordinates."""
    return _as_it_faces(s, x - s.com_pos[:, 0], y - s.com_pos[:, 1])


def way_to_centre(s: State, mem: Memory, left: float) -> Tensor:
    """The same to the point that was `left` m to its left when `mem` began: the centre of a circle."""
    x = mem.get("centre x", s.com_pos[:, 0] - left * s.yaw.sin())
    return way_to(s, x, mem.get("centre y", s.com_pos[:, 1] + left * s.yaw.cos()))


def approach(s: State, way: Tensor, speed: float) -> Tensor:
    """1 moving along `way`, such as `way_to` gives, at `speed` m/s and slowing to a stop there; at least
    -1."""
    gap = way.norm(dim=1).clamp(min=1e-6)
    closing = (_as_it_faces(s, s.com_vel[:, 0], s.com_vel[:, 1]) * way).sum(1) / gap
    return (1 - (closing - (gap / BRAKING_SECONDS).clamp(max=speed)).abs() / speed).clamp(min=-1)


def offset(s: State, a: str, b: str, direction: str) -> Tensor:
    """Metres that part `a` is above, ahead or left of part `b`, as the robot faces."""
    x, y, z = (s.pos(a) - s.pos(b)).T
    return z if direction == "above" else _as_it_faces(s, x, y)[:, ("ahead", "left").index(direction)]


def elevation(s: State, axis: str) -> Tensor:
    """Degrees above level that the root's own "forward" or "up" axis points, as the judge's `elevation`."""
    w, x, y, z = s.root_quat.T
    return {"forward": 2 * (x * z - w * y), "up": 1 - 2 * (x * x + y * y)}[axis].clamp(-1, 1).asin().rad2deg()


def height(s: State) -> Tensor:
    """The root's height as a share of its standing height."""
    return s.height() / s.robot.standing_height


def upright(s: State, width: float = 0.3) -> Tensor:
    """1 with the torso level, 0.5 when it leans by `width` rad."""
    return near(s.tilt("torso"), 0, width)


def fallen(s: State, tilt: float = 0.9, low: float = 0.6) -> Tensor:
    """Bool: leaning past `tilt` rad, below `low` of its standing height, or with the torso on the floor."""
    return (s.tilt("torso") > tilt) | (height(s) < low) | s.touched("torso")


def motion(s: State) -> Tensor:
    """The root-mean-square speed of its parts, in m/s."""
    return s.part_vel[:, s.robot.index("whole_body")].square().sum(2).mean(1).sqrt()


def still(s: State, width: float = 0.3) -> Tensor:
    """1 at rest, 0.5 when its `motion` is `width` m/s."""
    return near(motion(s), 0, width)


def over(s: State, support: str | Sequence[str], width: float = 0.25) -> Tensor:
    """1 with the centre of mass right above the parts' centre, 0.5 at `width` standing heights aside."""
    centre = s.pos(support) if isinstance(support, str) else s.pos(*support)
    return near((s.com_pos - centre)[:, :2].norm(dim=1), 0, width * s.robot.standing_height)


def balanced(s: State, forward: float = 0.0, left: float = 0.0, own_heading: bool = False) -> Tensor:
    """1 with the feet where they would catch its fall, if it is meant to move at these m/s. For bipeds."""
    standing, yaw = s.robot.standing_height, s.yaw * own_heading
    wanted = torch.stack(
        [forward * yaw.cos() - left * yaw.sin(), forward * yaw.sin() + left * yaw.cos()], dim=1
    )
    ahead = s.com_pos[:, :2] + CATCH * math.sqrt(standing / GRAVITY) * (s.com_vel[:, :2] - wanted)
    return near((ahead - s.pos("feet")[:, :2]).norm(dim=1), 0, 0.155 * standing)


def harness(s: State, forward: float | Tensor = 0.0, left: float | Tensor = 0.0) -> Tensor:
    """For `assist`: a level force that holds the body over its feet, and draws it toward these m/s."""
    standing, speed = s.robot.standing_height, s.com_vel
    lag = torch.stack([forward - speed[:, 0], left - speed[:, 1]], dim=1) / math.sqrt(GRAVITY * standing)
    force = 1.7 * (s.pos("feet") - s.com_pos)[:, :2] / standing + 1.25 * lag
    return torch.nn.functional.pad(force, (0, 1))


def clip_velocity(s: State, begins: float, speed: float = 1.0, loop: bool = False) -> Tensor:
    """For `assist`, (num_envs, 2): m/s along x and y of the person's clip, as a sketch plays it."""
    table = torch.tensor(velocities(s.robot, loop))
    rows = ((s.time - begins).clamp(min=0) * (speed / VELOCITY_STEP)).long()
    rising = (s.time / (begins or 1e-9)).clamp(max=1)[:, None]
    return speed * rising * table[rows % len(table) if loop else rows.clamp(max=len(table) - 1)]


def lift(s: State) -> Tensor:
    """For `assist`: one body weight, straight up."""
    return torch.tensor([0.0, 0.0, 1.0]).expand(s.num_envs, 3)


def footing(s: State) -> Tensor:
    """(num_envs, 3 * feet) for `observe`: each foot's position from the centre of mass."""
    return torch.cat([s.pos(foot) - s.com_pos for foot in s.robot.feet], dim=1)


def home_pose(s: State, width: float = 0.3) -> Tensor:
    """1 with the joints as in the standing pose, 0.5 when they are `width` rad off (root mean square)."""
    home = torch.tensor([joint.home for joint in s.robot.joints])
    return near((s.joint_pos - home).square().mean(1).sqrt(), 0, width)


def airborne(s: State) -> Tensor:
    """Bool: nothing touches the floor."""
    return ~s.touching("whole_body")


def leap(s: State, mem: Memory, height: float, start: float, end: float) -> Tensor:
    """The best jump so far between `start` and `end` seconds: 1 at `height` m, and a little for a mere push.

    Multiply the terms for landing by it, so that standing still earns nothing, and give it to `observe`.
    """
    return _leap(s, mem, height, during(s, start, end), f"{start:g}")


def leaps(s: State, mem: Memory, height: float, time: Tensor, slot: float, count: int) -> Tensor:
    """(num_envs, count): `leap` in each of so many slots of `time`, after half a second of each to wind
    up."""
    slots = [(time >= n * slot + 0.5) & (time < (n + 1) * slot) for n in range(count)]
    return torch.stack([_leap(s, mem, height, now, f"slot {n}") for n, now in enumerate(slots)], dim=1)


def _leap(s: State, mem: Memory, height: float, counts: Tensor, name: str) -> Tensor:
    push = (s.com_vel[:, 2] / math.sqrt(2 * GRAVITY * height)).clamp(0, 1)
    # Tucking the legs clears the floor without lifting the root, and stretching does the opposite.
    clear = torch.minimum(s.clearance("whole_body"), s.height() - s.robot.standing_height)
    clear = (clear / height).clamp(0, 1)
    now = counts * upright(s, 0.8)
    return 0.4 * best(mem, f"push_{name}", now * push) + 0.6 * best(mem, f"clear_{name}", now * clear)


def inverted(s: State) -> Tensor:
    """1 upside down, falling to 0 with the torso on end."""
    return (-s.tilt("torso").cos()).clamp(min=0)


def rotated(angle: Tensor, start: float, goal: float) -> Tensor:
    """Progress of an unwrapped angle: 0 at `start`, 1 at `goal`, less again beyond it; at least -1."""
    return toward(angle - start, goal - start)


def distance(s: State, a: str, b: str) -> Tensor:
    """Between two parts' centres, in m."""
    return (s.pos(a) - s.pos(b)).norm(dim=1)


def clock(s: State, period: float) -> Tensor:
    """(num_envs, 2): the sine and cosine of a cycle. `observe` must give it if a term follows that cycle."""
    angle = 2 * math.pi * s.time / period
    return torch.stack([angle.sin(), angle.cos()], dim=1)


def _swing(s: State, period: float, late: Sequence[str]) -> Tensor:
    """(num_envs, feet, 2): each foot's own clock."""
    delays = [sum(foot in s.robot.roles.get(side, ()) for side in late) for foot in s.robot.feet]
    return clock(s, period)[:, None] * torch.tensor([(-1.0) ** n for n in delays])[:, None]


def stepping(s: State, period: float, lift: float, late: Sequence[str] = TROT) -> Tensor:
    """Feet take turns by `clock(s, period)`: each is down for half of it, then rises `lift` m.

    Each role in `late` delays its feet by half a period: `["back_feet"]` alone is a bound.
    """
    wanted = lift * (_swing(s, period, late)[:, :, 0] * 1.25 - 0.25).clamp(min=0)
    clearance = s.part_clearance[:, s.robot.index("feet")].clamp(min=0)
    return near(clearance, wanted, lift / 2).mean(1)


def lifting(s: State, period: float, lift: float, late: Sequence[str] = TROT) -> Tensor:
    """1 with the feet whose turn it is in `stepping` `lift` m up; -1 with the others up; 0 for a shuffle."""
    raised = (s.part_clearance[:, s.robot.index("feet")] / lift).clamp(0, 1)
    return 2 * (raised * (2 * _swing(s, period, late)[:, :, 0]).clamp(-1, 1)).mean(1)


def shifting(s: State, period: float) -> Tensor:
    """From -1 to 1: its weight is on the feet that `stepping` has down. It pays before any foot is lifted."""
    forces = s.contact_force[:, s.robot.index("feet")]
    return -(forces * _swing(s, period, TROT)[:, :, 0]).sum(1) / (
        forces.sum(1) + 0.1 * s.robot.mass * GRAVITY
    )


def striding(s: State, period: float, stride: float) -> Tensor:
    """Two legs take turns by `clock(s, period)` to lead by `stride` m, which is negative going backward."""
    return near(misstep(s, period, stride), 0, 0.5)


def misstep(s: State, period: float, stride: float) -> Tensor:
    """A cost: by how many strides the lead is off that of `striding`. Unlike it, it never favours a limp."""
    offset = s.pos("left_feet") - s.pos("right_feet")
    lead = offset[:, 0] * s.yaw.cos() + offset[:, 1] * s.yaw.sin()
    return (lead / stride + clock(s, period)[:, 1]).abs()


def placing(s: State, period: float) -> Tensor:
    """1 with each foot swinging, in its turn of `stepping`, as far and the way that base_velocity needs."""
    robot, (forward, left, turn) = s.robot, s.command(VELOCITY).T[..., None]
    feet, root = robot.index("feet"), robot.parts[robot.index("torso")[0]].home
    x, y = torch.tensor([[robot.parts[foot].home[axis] - root[axis] for foot in feet] for axis in (0, 1)])
    lead = -period / 4 * _swing(s, period, TROT)[:, :, 1]
    away, cos, sin = s.part_pos[:, feet] - s.pos("torso")[:, None], s.yaw.cos()[:, None], s.yaw.sin()[:, None]
    ahead = away[..., 0] * cos + away[..., 1] * sin - x - (forward - turn * y) * lead
    aside = away[..., 1] * cos - away[..., 0] * sin - y - (left + turn * x) * lead
    return near((ahead.square() + aside.square()).sqrt(), 0, 0.2 * robot.standing_height).mean(1)


def command_clock(s: State, period: float) -> Tensor:
    """(num_envs, 8) for `observe`: `clock` times each of base_velocity and `commanded`, for `placing`."""
    factors = torch.cat([s.command(VELOCITY), commanded(s)[:, None].float()], dim=1)
    return (factors[:, :, None] * clock(s, period)[:, None]).flatten(1)


def own_frame(s: State) -> Tensor:
    """(num_envs, 6) for `observe`: sin roll, sin pitch, then velocity and spin, each forward and left."""
    cos, sin = s.yaw.cos(), s.yaw.sin()
    columns = [s.roll.sin(), s.pitch.sin()]
    for x, y, _ in (s.com_vel.T, s.root_ang_vel.T):
        columns += [x * cos + y * sin, y * cos - x * sin]
    return torch.stack(columns, dim=1)


def effort(s: State) -> Tensor:
    """A cost: the mean squared action, where 1 is every actuator at its limit."""
    return (s.action / _limits(s)).square().mean(1)


def jerk(s: State) -> Tensor:
    """A cost: the mean squared change of action in one step, as a share of the limits: (2 action_change)²."""
    return ((s.action - s.prev_action) / _limits(s)).square().mean(1)


def chatter(s: State, mem: Memory) -> Tensor:
    """A cost: the mean squared change of the actions' change, as the judge's `action_jitter` squared."""
    change = (s.action - s.prev_action) * torch.tensor([abs(a.scale) for a in s.robot.actuators])
    before, mem["chatter"] = mem.get("chatter", change), change
    return (change - before).square().mean(1)


def load(s: State) -> Tensor:
    """(num_envs, joints): each torque as a share of its motor's limit. Only for a deployable robot."""
    return s.joint_torque.abs() / torch.tensor([joint.max_torque or math.inf for joint in s.robot.joints])


def overspeed(s: State, share: float = 0.8) -> Tensor:
    """A cost: how far its joints go past this share of their speed limits, summed. Likewise."""
    limits = torch.tensor([joint.max_speed or math.inf for joint in s.robot.joints])
    return (s.joint_vel.abs() / limits - share).clamp(min=0).sum(1)


def power(s: State) -> Tensor:
    """A cost: the motors' mechanical power in W, with braking counted too. Not on Isaac Lab."""
    return (s.joint_torque * s.joint_vel).abs().sum(1)


def impact(s: State, allowed: float = 2.0) -> Tensor:
    """A cost: contact force beyond `allowed` times the robot's weight, in weights."""
    return (s.force("whole_body") / (s.robot.mass * GRAVITY) - allowed).clamp(min=0)


def landing(s: State, mem: Memory, name: str = "landing") -> Tensor:
    """The floor's push over the last 0.05 s, in weights, while it comes down: the judge's `impact`."""
    steps, rising = max(round(0.05 / s.dt), 1), s.com_vel[:, 2:]
    past = mem.get(name, rising.expand(-1, steps))
    mem[name] = torch.cat([past[:, 1:], rising], dim=1)
    return (1 + (rising[:, 0] - past[:, 0]) / (steps * s.dt * GRAVITY)) * (past[:, 0] < 0)


def held(s: State, mem: Memory, name: str, condition: Tensor) -> Tensor:
    """For how many seconds the bool `condition` has been true without a break; 0 while it is false."""
    mem[name] = torch.where(condition, mem.get(name, s.time), s.time)
    return s.time - mem[name]


def travelled(s: State, mem: Memory, direction: str = "forward", own_heading: bool = False) -> Tensor:
    """Net metres forward, backward, left or right since `mem` began, in the directions of `speed`."""
    if direction not in DIRECTIONS:
        raise UnknownName("direction", direction, "travelled", DIRECTIONS)
    key, here = f"travelled {direction} {own_heading}", s.com_pos[:, :2]
    move, angle = here - mem.get(f"{key} from", here), s.yaw * own_heading + DIRECTIONS[direction]
    mem[f"{key} from"] = here
    mem[key] = mem.get(key) + move[:, 0] * angle.cos() + move[:, 1] * angle.sin()
    return mem[key].clone()


def turned(s: State, mem: Memory, axis: str = "yaw") -> Tensor:
    """Net rad of roll, pitch or yaw since `mem` began. Left is positive yaw; a backflip is -2π of pitch."""
    if axis not in ("roll", "pitch", "yaw"):
        raise UnknownName("axis", axis, "turned", ("roll", "pitch", "yaw"))
    angle = getattr(s, axis)
    return angle - mem.get(f"turned {axis} from", angle)


def flight_height(s: State, mem: Memory) -> Tensor:
    """Metres that the current flight has reached, or else the last one, as the judge's `jump_height`."""
    return _flight(s, mem).height.clone()


def jumps(s: State, mem: Memory, min_height: float = 0.02) -> Tensor:
    """The judge's count of flights of at least `min_height` m landed since `mem` began, up to 100."""
    flight, heights = _flight(s, mem), mem.get("jumps", torch.full((s.num_envs, MOST_JUMPS), -1.0))
    new = flight.landing > mem.get("jumps seen", s.time)
    mem["jumps seen"] = s.time
    if possibly(new):  # Heights are kept, and not a count, because a curriculum may move `min_height`.
        lowest, slot = heights.min(1, keepdim=True)
        height = torch.maximum(lowest, flight.height.masked_fill(~new, -1)[:, None])
        mem["jumps"] = heights = heights.scatter(1, slot, height)
    return (heights >= min_height).sum(1).float()


def landed(s: State, mem: Memory, min_height: float = 0.02) -> Tensor:
    """Bool: on the floor, after a flight of at least `min_height` m that has landed since `mem` began."""
    return (jumps(s, mem, min_height) > 0) & ~airborne(s)


def flips(s: State, mem: Memory, direction: str = "backward") -> Tensor:
    """The judge's count of backward, forward, left or right flips since `mem` began. It rises in mid-air."""
    if direction not in FLIPS:
        raise UnknownName("direction", direction, "flips", FLIPS)
    (axis, sign), flight, key = FLIPS[direction], _flight(s, mem), f"flips {direction}"
    start, end = (sign * getattr(flight, f"{axis}_{moment}") for moment in ("start", "end"))
    # The passes through upside down are numbered by the turn that they are in, so that none counts twice.
    first = ((start + (AIRBORNE_MARGIN - math.pi)) / math.tau).ceil()
    last = ((end - (AIRBORNE_MARGIN + math.pi)) / math.tau).floor()
    counted = mem.get(f"{key} counted", last.masked_fill(last < first, -math.inf))
    is_down = flight.landing > mem.get(f"{key} seen", s.time)
    new = (last - torch.maximum(first - 1, counted)).clamp(min=0) * (flight.on_torso == 0)
    total = mem.get(key) + new * is_down
    mem[f"{key} seen"], mem[key] = s.time, total
    mem[f"{key} counted"] = torch.where(is_down & (new > 0), last, counted)
    return total + new * (flight.landing < 0)


class _Flight(NamedTuple):
    """The current flight, or else the last; all 0 before the first."""

    landing: Tensor
    """The time, or -1 while it is in the air."""
    height: Tensor
    on_torso: Tensor
    pitch_start: Tensor
    roll_start: Tensor
    pitch_end: Tensor
    roll_end: Tensor


def _flight(s: State, mem: Memory) -> _Flight:
    """It is followed through the whole episode, since a stage may begin in the air."""
    mem = mem.episode
    if not possibly(mem.get("flight seen", -1.0) != s.time):
        return _Flight(*mem["flight"].unbind(1))
    air = airborne(s)
    now = torch.stack(
        [s.time, s.pitch, s.roll, s.com_pos[:, 2], s.clearance("whole_body"), s.touched("torso")], 1
    )
    before = mem.get("flight before", now)
    # The drop from the start state has no takeoff, and is no flight.
    takeoff, was_flying = air & ~mem.get("flight air", True), mem.get("flight flying", False)
    flying = takeoff | (was_flying & air)
    start = torch.where(takeoff[:, None], before, mem.get("flight start", now))
    earlier = torch.where(takeoff[:, None], before, mem.get("flight peak", now))
    peak = torch.where(takeoff[:, None], now, torch.maximum(earlier, now))
    peak[:, -1] = torch.maximum(earlier[:, -1], now[:, -1])  # the torso counts from the last contact on
    peak = torch.where(flying[:, None], peak, earlier)
    (left_at, pitch, roll, low, _, _), (*_, top, clear, _) = start.unbind(1), peak.unbind(1)
    height = torch.minimum(top - low, clear).clamp(min=0)
    # Shorter gaps in contact are chatter. One that is still open lasts at least another step.
    counts = (flying | was_flying) & (s.time - left_at + flying * s.dt >= SHORTEST_FLIGHT - 1e-4)
    latest = torch.stack(
        [s.time.masked_fill(flying, -1), height, earlier[:, -1], pitch, roll, s.pitch, s.roll], 1
    )
    flight = torch.where(counts[:, None], latest, mem.get("flight", torch.zeros_like(latest)))
    mem["flight seen"], mem["flight air"], mem["flight flying"] = s.time, air, flying
    mem["flight before"], mem["flight start"], mem["flight peak"], mem["flight"] = now, start, peak, flight
    return _Flight(*flight.unbind(1))


def _as_it_faces(s: State, x: Tensor, y: Tensor) -> Tensor:
    cos, sin = s.yaw.cos(), s.yaw.sin()
    return torch.stack([x * cos + y * sin, y * cos - x * sin], dim=1)


def _limits(s: State) -> Tensor:
    return torch.tensor([max(-actuator.low, actuator.high) for actuator in s.robot.actuators])
