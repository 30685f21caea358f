"""MuJoCo Warp on its CPU device. Compiling its kernels takes minutes, so they are kept between runs."""

import pytest


@pytest.fixture(scope="module", autouse=True)
def kernels(request):
    pytest.importorskip("mujoco_warp")
    cache = request.config.cache.mkdir("kernels")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        patch.setenv("WARP_CACHE_PATH", str(cache / "p2p" / "warp"))
        yield cache / "p2p" / "warp"
