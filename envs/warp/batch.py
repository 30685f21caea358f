"""MuJoCo Warp behind the part of `mujoco.batch.Batch` that tasks and readings use, with torch's tensors."""

import copy
import gc
from collections.abc import Callable, Sequence
from functools import cache, partial

import mujoco
import mujoco_warp as mjw
import torch
import warp as wp
from torch import Tensor

from p2p.envs import quaternions
from p2p.envs.warp import Unsupported

MATRICES = {"xmat": "xquat", "geom_xmat": "geom_xquat"}
"""Warp keeps only the quaternions."""
ANY_GROUP = (-1,) * 6


@cache
def device() -> torch.device:
    """The GPU if both Warp and torch can use it, and else the CPU. From here on they share its stream."""
    wp.config.log_level = wp.LOG_WARNING
    chosen = wp.get_device("cuda:0" if wp.is_cuda_available() and torch.cuda.is_available() else "cpu")
    wp.set_device(chosen)
    if chosen.is_cuda:
        torch.cuda.set_stream(wp.stream_to_torch(chosen))
    return torch.device(wp.device_to_torch(chosen))


class WarpBatch:
    def __init__(
        self,
        model: mujoco.MjModel,
        nsim: int,
        contacts: int = 1,
        constraints: int = 1,
        expanded: Sequence[str] = (),
    ) -> None:
        """It has room for so many in each simulation. Each has its own values of the `expanded` fields."""
        self.model, self.nsim, self.device = model, nsim, device()
        model = copy.copy(model)
        if model.opt.solver == mujoco.mjtSolver.mjSOL_PGS:  # Warp has none. Newton's finds the same forces.
            model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        try:
            self._model = mjw.put_model(model, dict.fromkeys(expanded, nsim))
            self._data = mjw.make_data(model, nsim, nconmax=contacts, njmax=constraints)
        except (NotImplementedError, ValueError) as error:
            raise Unsupported(f"MuJoCo Warp cannot run this robot, but --sim mujoco can: {error}") from error
        self._model.opt.warn_overflow = 0  # the simulator raises instead
        self._expanded = {name: wp.to_torch(getattr(self._model, name)) for name in expanded}
        self._bound: dict[str, Tensor] = {}

    def expand(self, name: str) -> Tensor:
        return self._expanded[name]

    def bind(self, name: str) -> Tensor:
        """It shares Warp's memory, so write to it in place."""
        if name not in self._bound:
            self._bound[name] = (
                self._matrices(name) if name in MATRICES else wp.to_torch(getattr(self._data, name))
            )
        return self._bound[name]

    def update_matrices(self) -> None:
        for name in MATRICES.keys() & self._bound.keys():
            self._bound[name].copy_(self._matrices(name))

    def _matrices(self, name: str) -> Tensor:
        return quaternions.matrix(self.bind(MATRICES[name])).flatten(2)

    def __getattr__(self, name: str) -> Tensor:
        return self.bind(name)

    def graph(self, *stages: str) -> Callable[[], None]:
        """Those functions of `mujoco_warp` as one launch: a CUDA graph on a GPU. They run once now."""

        def run() -> None:
            for stage in stages:
                getattr(mjw, stage)(self._model, self._data)

        run()  # to compile their kernels
        gc.disable()  # an array that is freed meanwhile would be freed by every launch
        try:
            with wp.ScopedCapture() as capture:
                run()
        finally:
            gc.enable()
        return partial(wp.capture_launch, capture.graph)

    def ray(self, origins: Tensor, direction: Tensor, normal: bool) -> tuple[Tensor, ...]:
        """The distance, the geom and, if `normal`, the normal of each hit."""
        mjw.kinematics(self._model, self._data)
        shape = origins.shape[:2]
        starts, ways = (
            wp.from_torch(v.expand_as(origins).contiguous(), wp.vec3) for v in (origins, direction)
        )
        hits = (
            origins.new_empty(shape),
            origins.new_empty(shape, dtype=torch.int32),
            origins.new_empty(*shape, 3),
        )
        outputs = (
            wp.from_torch(hit, kind) for hit, kind in zip(hits, (wp.float32, wp.int32, wp.vec3), strict=True)
        )
        nobody, groups = wp.full(shape[1], -1, int), wp.types.vector(6, float)(*ANY_GROUP)
        mjw.rays(self._model, self._data, starts, ways, groups, True, nobody, *outputs)
        return hits[: 2 + normal]
