"""`mem`: per-environment tensors that reset with their environment."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real

import torch

from p2p.reward_templates.device import possibly

Initial = torch.Tensor | float


class Memory:
    """Use it as `best = mem.get("best", 0.0)`, then `mem["best"] = torch.maximum(best, height)`.

    `get` gives its second argument to the environments that have stored nothing this episode.
    Plain `mem[name]` gives them the first value ever stored under that name.
    """

    # An attribute set by a reward would outlive its episode.
    __slots__ = ("_first", "_fresh", "_nobody", "_values", "num_envs")

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self._values: dict[str, torch.Tensor] = {}
        self._first: dict[str, torch.Tensor] = {}
        self._fresh: dict[str, torch.Tensor] = {}
        self._nobody: torch.Tensor | None = None
        """The mask of every name that all have stored, so that most reads and writes need no new one."""

    def get(self, name: str, initial: Initial = 0.0) -> torch.Tensor:
        name = str(name)  # as in a snapshot
        if name not in self._values:
            self[name] = initial
        elif self._fresh[name] is not self._nobody and possibly(self._fresh[name]):
            stored = self._values[name]
            fresh, initial = (
                _padded(t, stored.ndim) for t in (self._fresh[name], self._per_env(name, initial))
            )
            self[name] = torch.where(fresh, initial.to(stored.dtype), stored)
        return self._values[name]

    setdefault = get

    def __getitem__(self, name: str) -> torch.Tensor:
        if name not in self:
            raise KeyError(f"mem holds no {name!r} yet. Read it with mem.get({name!r}, initial_value).")
        return self.get(name, self._first[str(name)])

    def __setitem__(self, name: str, value: Initial) -> None:
        name = str(name)
        self._values[name] = self._per_env(name, value).clone(memory_format=torch.contiguous_format)
        if self._nobody is None:  # made here, where the default device is the state's
            self._nobody = torch.zeros(self.num_envs, dtype=torch.bool)
        self._fresh[name] = self._nobody
        if name not in self._first:
            self._first[name] = self._values[name].clone()

    def __contains__(self, name: str) -> bool:
        return str(name) in self._values

    def _per_env(self, name: str, value: Initial) -> torch.Tensor:
        if not isinstance(value, torch.Tensor) and isinstance(value, Real):
            # `mem.get("best", 0)` must not truncate the floats that follow it.
            value = torch.tensor(value if isinstance(value, bool) else float(value))
        if not isinstance(value, torch.Tensor):
            raise TypeError(f"mem[{name!r}] holds a number or a tensor, not a {type(value).__name__}")
        if value.ndim == 0:
            shape = self._values[name].shape if name in self._values else (self.num_envs,)
            return value.expand(shape)
        if value.shape[0] != self.num_envs:
            raise ValueError(f"mem[{name!r}] needs one row per environment, not shape {tuple(value.shape)}")
        return value

    @property
    def episode(self) -> "Memory":
        """One that lasts the whole episode, where this one may last only a stage."""
        return self

    def reset(self, done: torch.Tensor, prefix: str = "") -> None:
        """Those environments forget the names that begin with `prefix`."""
        done = done.clone()  # masks are shared, and never changed in place
        for name, fresh in self._fresh.items():
            if name.startswith(prefix):
                self._fresh[name] = done if fresh is self._nobody else fresh | done

    @contextmanager
    def unchanged(self, rows: torch.Tensor, prefix: str) -> Iterator[None]:
        """What is stored meanwhile under those names is undone for the environments in the mask `rows`."""
        before = {n: (v.clone(), self._fresh[n]) for n, v in self._values.items() if n.startswith(prefix)}
        yield
        for name, new in self._values.items():
            if name in before:
                old, fresh = before[name]
                ndim = max(old.ndim, new.ndim)
                self._values[name] = torch.where(_padded(rows, ndim), _padded(old, ndim), _padded(new, ndim))
                self._fresh[name] = torch.where(rows, fresh, self._fresh[name])
            elif name.startswith(prefix):
                self._fresh[name] = self._fresh[name] | rows

    def adopt(self, source: "Memory", prefix: str) -> None:
        """The names that begin with `prefix` become copies of those in `source`."""
        self._nobody = source._nobody if self._nobody is None else self._nobody
        self._values, self._first, self._fresh = (
            {name: t for name, t in table.items() if not name.startswith(prefix)}
            for table in (self._values, self._first, self._fresh)
        )
        for name, values in source._values.items():
            if name.startswith(prefix):
                self._values[name] = values.clone()
                self._first[name], self._fresh[name] = source._first[name], source._fresh[name]

    def copy_rows(self, mask: torch.Tensor, source: "Memory", source_rows: torch.Tensor) -> None:
        """Those environments forget their own past, and go on from `source`'s row that is given for each."""
        self.reset(mask)
        for name, theirs in source._values.items():
            if name not in self._values:
                first = source._first[name]
                self._first[name] = first[torch.arange(self.num_envs, device=first.device) % len(first)]
                self._values[name] = self._first[name]
                self._fresh[name] = source._fresh[name].new_ones(self.num_envs)
            # What began as a number or a bool may since have become a vector or a float, on one side only.
            ours, dtype = self._values[name], torch.result_type(self._values[name], theirs)
            ours, theirs = (_padded(t, max(ours.ndim, theirs.ndim)).to(dtype) for t in (ours, theirs))
            self._values[name] = torch.where(_padded(mask, ours.ndim), theirs[source_rows], ours)
            self._fresh[name] = torch.where(mask, source._fresh[name][source_rows], self._fresh[name])

    def held(self) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
        """Under each name: the values, and which environments have stored theirs this episode."""
        return {name: (values, ~self._fresh[name]) for name, values in self._values.items()}

    def packed(self, like: "Memory") -> torch.Tensor:
        """(N, k): under each of `like`'s names, whether it is stored and its values. Zeros are empty."""
        pairs = ((~self._fresh[name], self._values[name]) for name in like._values)
        return torch.cat([t.reshape(self.num_envs, -1).float() for pair in pairs for t in pair], dim=1)

    def unpacked(self, packed: torch.Tensor) -> "Memory":
        """The one that gave `packed`, with this one as its `like`."""
        mem, start = Memory(self.num_envs), 0
        for name, like in self._values.items():
            first, start = start + 1, start + 1 + like[0].numel()
            mem._values[name] = packed[:, first:start].reshape(like.shape).to(like.dtype)
            mem._first[name], mem._fresh[name] = self._first[name], packed[:, first - 1] == 0
        return mem

    def snapshot(self) -> dict[str, torch.Tensor]:
        tables = {"values": self._values, "first": self._first, "fresh": self._fresh}
        return {f"{kind}/{name}": t.clone() for kind, table in tables.items() for name, t in table.items()}

    def restore(self, snapshot: dict[str, torch.Tensor]) -> None:
        self._values, self._first, self._fresh = (
            {key.partition("/")[2]: t for key, t in snapshot.items() if key.startswith(f"{kind}/")}
            for kind in ("values", "first", "fresh")
        )


class Scope(Memory):
    """The names in `memory` that begin with `prefix`, as a memory that can be emptied by itself."""

    __slots__ = ("_episode", "_memory", "_prefix")

    def __init__(self, memory: Memory, prefix: str, episode: Memory | None = None) -> None:
        self.num_envs, self._memory, self._prefix, self._episode = memory.num_envs, memory, prefix, episode

    def get(self, name: str, initial: Initial = 0.0) -> torch.Tensor:
        return self._memory.get(f"{self._prefix}{name}", initial)

    setdefault = get

    def __getitem__(self, name: str) -> torch.Tensor:
        if name not in self:
            raise KeyError(
                f"This mem is a stage's own, and holds no {name!r}. Use mem.get({name!r}, initial)."
            )
        return self._memory[f"{self._prefix}{name}"]

    def __setitem__(self, name: str, value: Initial) -> None:
        self._memory[f"{self._prefix}{name}"] = value

    def __contains__(self, name: str) -> bool:
        return f"{self._prefix}{name}" in self._memory

    @property
    def episode(self) -> Memory:
        return self._episode or self

    def reset(self, done: torch.Tensor, prefix: str = "") -> None:
        self._memory.reset(done, self._prefix + prefix)


def _padded(rows: torch.Tensor, ndim: int) -> torch.Tensor:
    """With trailing axes added, so that it broadcasts by environment."""
    return rows if rows.ndim >= ndim else rows.reshape(*rows.shape, *[1] * (ndim - rows.ndim))
