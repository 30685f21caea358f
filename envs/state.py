"""What a reward sees: one moment of every environment, as torch tensors."""

from collections.abc import Callable
from typing import Any

import torch

from p2p.envs.readings import Readings, fields_of
from p2p.envs.robot import Robot


class State(Readings[torch.Tensor]):
    """See `readings.FIELDS`. `source` returns a fresh array for a field, so no tensor aliases a simulator."""

    def __init__(self, robot: Robot, num_envs: int, source: Callable[[str], Any]) -> None:
        super().__init__(robot)
        self.num_envs: int
        self._source: Callable[[str], Any]
        vars(self).update(num_envs=num_envs, _source=source)

    def _fetch(self, field: str) -> torch.Tensor:
        return torch.as_tensor(self._source(field))

    def _least(self, values: torch.Tensor) -> torch.Tensor:
        return values.amin(-1)

    def modified_fields(self) -> list[str]:
        """The fields written in place. torch has no read-only tensors, but it counts writes."""
        fields = fields_of(self.robot)
        return [name for name, value in vars(self).items() if name in fields and value._version]
