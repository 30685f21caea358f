"""What a reward sees: one moment of every environment, as torch tensors."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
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

    def _of(self, values: torch.Tensor, names: tuple[str, ...]) -> torch.Tensor:
        """Indexing by a list takes five times as long as a slice."""
        columns = self.robot.index(*names or ("",))
        if columns == [*range(columns[0], columns[-1] + 1)]:
            return values.narrow(1, columns[0], len(columns))
        return values.index_select(1, _indices(tuple(columns)))

    def _mean(self, values: torch.Tensor) -> torch.Tensor:
        first, *others = values.unbind(1)
        return sum(others, first) / (1 + len(others)) if others else first.clone()

    def modified_fields(self) -> list[str]:
        """The fields written in place. torch has no read-only tensors, but it counts writes."""
        fields = fields_of(self.robot)
        return [name for name in vars(self).keys() & fields if vars(self)[name]._version]


@cache
def _indices(columns: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.array(columns))
