"""The state as `observe` has it on a deployable robot: what it senses, and nothing else."""

import torch

from p2p.envs.arrays import Array
from p2p.envs.sensors import KNOWN, Sensors
from p2p.envs.state import State


class Unsensed(Exception):
    """A reading that the real robot would not have."""


class SensedStates:
    """For one robot, on one device."""

    def __init__(self) -> None:
        self._sensors: Sensors | None = None

    def of(self, s: State, observation: Array | None) -> State:
        """With the simulator's `observation`, readings have its noise. Checks and replays do without."""
        allowed = (*KNOWN, *s.robot.sensors)

        def source(field: str) -> torch.Tensor:
            if field not in allowed:
                raise Unsensed(
                    f"s.{field} is read, which this deployable robot cannot sense. observe() and the `until` "
                    f"of STAGES may read only {', '.join(allowed)}. The critic is given the true state."
                )
            if observation is None or field in ("time", "commands"):
                return getattr(s, field)
            values = torch.as_tensor(observation).float()
            self._sensors = self._sensors or Sensors(s.robot, values)
            return self._sensors.field(values, field)

        return State(s.robot, s.num_envs, source)
