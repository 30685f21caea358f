"""An offscreen picture of a MuJoCo scene."""

import os
from importlib import import_module

import mujoco
import numpy as np

MOST_GEOMS = 2000


class Canvas:
    """Unlike `mujoco.Renderer` it reads MUJOCO_GL now, so a job can choose after MuJoCo has been imported."""

    def __init__(self, model: mujoco.MjModel, size: tuple[int, int]) -> None:
        back_end = os.environ.get("MUJOCO_GL")
        self._gl = (import_module(f"mujoco.{back_end}") if back_end else mujoco).GLContext(*size)
        self._gl.make_current()
        self._model, self._area, self._options = model, mujoco.MjrRect(0, 0, *size), mujoco.MjvOption()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self.scene = mujoco.MjvScene(model, MOST_GEOMS)

    def show(self, data: mujoco.MjData, camera: mujoco.MjvCamera) -> None:
        mujoco.mjv_updateScene(
            self._model, data, self._options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, self.scene
        )

    def picture(self) -> np.ndarray:
        """(height, width, 3) bytes."""
        self._gl.make_current()
        pixels = np.empty((self._area.height, self._area.width, 3), np.uint8)
        mujoco.mjr_render(self._area, self.scene, self._context)
        mujoco.mjr_readPixels(pixels, None, self._area, self._context)
        return pixels[::-1].copy()

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()
