"""The live picture. It is drawn in a thread of its own, so that a robot's steps need not wait for it."""

import io
from concurrent.futures import Future, ThreadPoolExecutor

from p2p.console.clients import LIVE_SIZE, FrameRenderer
from p2p.console.policies import SHOWN_ERRORS
from p2p.envs.shot import Camera
from p2p.runner.episodes import Frame

JPEG_QUALITY = 85


class LiveView:
    def __init__(self, renderer: FrameRenderer) -> None:
        self.renderer, self._pool = renderer, ThreadPoolExecutor(1, "live view")
        self.camera: Camera = "default"
        self.fault = ""
        """Nothing is drawn while this is set."""
        self._asked: tuple[Frame, Camera] | None = None
        self._drawing: Future[bytes] | None = None
        self._jpeg = b""

    def jpeg(self, frame: Frame, wait: bool) -> bytes:
        """Without `wait`, the newest that is ready."""
        self._collect(wait)
        same = self._asked and self._asked[0] is frame and self._asked[1] == self.camera
        if not (same or self._drawing or self.fault):
            self._asked, self._drawing = (
                (frame, self.camera),
                self._pool.submit(self._draw, frame, self.camera),
            )
            self._collect(wait)
        return b"" if self.fault else self._jpeg

    def wait(self) -> None:
        """Until `renderer` is free for another use."""
        if self._drawing:
            self._drawing.exception()

    def close(self) -> None:
        self.wait()
        self.renderer.close()

    def _collect(self, wait: bool) -> None:
        if self._drawing and (wait or self._drawing.done()):
            drawing, self._drawing = self._drawing, None
            try:
                self._jpeg = drawing.result()
            except SHOWN_ERRORS as error:  # the plot and the controls work without it
                self.fault, self._asked = str(error), None

    def _draw(self, frame: Frame, camera: Camera) -> bytes:
        self.renderer.picture(frame, camera, LIVE_SIZE).save(
            file := io.BytesIO(), "JPEG", quality=JPEG_QUALITY
        )
        return file.getvalue()
