"""The allow-lists: which variables a job inherits and which paths it can read."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import platformdirs

from p2p.scheduler import PACKAGE
from p2p.scheduler.job import Profile

CACHE_VARIABLE = "P2P_USER_CACHE"
"""For a job's `prepare`, whose HOME is already the job's own folder. The job is granted nothing there."""
_VARIABLES = (
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ"),
    *("PYTHONHOME", "PYTHONNOUSERSITE", "PYTHONUTF8", "PYTHONHASHSEED"),
    "CUDA_VISIBLE_DEVICES",
)
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH")
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_GL_VARIABLES = (
    *("DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"),
    *("MUJOCO_EGL_DEVICE_ID", "EGL_PLATFORM", "LIBGL_ALWAYS_SOFTWARE", "LIBGL_DRIVERS_PATH"),
    *("__EGL_VENDOR_LIBRARY_DIRS", "__EGL_VENDOR_LIBRARY_FILENAMES", "__GLX_VENDOR_LIBRARY_NAME"),
)

_SYSTEM = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64"),
    *("/etc/ld.so.cache", "/etc/localtime", "/usr/share/zoneinfo", "/usr/share/locale"),
    *("/dev/urandom", "/dev/random", "/dev/zero"),
    *("/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat"),
    *("/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage"),
)
_GPU_SYSTEM = (
    *("/sys", "/proc/modules", "/proc/devices", "/proc/sys/vm/mmap_min_addr"),
    *(f"/proc/driver/nvidia{part}" for part in ("", "-uvm", "-caps", "-nvswitch", "-nvlink")),
)
# CUDA maps /dev/zero, and fails to start unless it can name its threads.
_CUDA_WRITES = ("/dev/zero", "/proc/self/task")
_GL_SYSTEM = (
    *("/etc/glvnd", "/etc/egl", "/etc/drirc", "/etc/nvidia", "/etc/vulkan"),
    *(f"/usr/share/{name}" for name in ("glvnd", "egl", "drirc.d", "libdrm", "nvidia", "vulkan", "X11")),
    # ctypes.util.find_library runs ldconfig, which on Ubuntu is a shell script.
    *("/sbin/ldconfig", "/sbin/ldconfig.real", "/bin/sh"),
)


def launcher_environment() -> dict[str, str]:
    env = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    for name in _SEARCH_PATHS:
        if folders := _search_path(name):
            env[name] = os.pathsep.join(map(str, folders))
    env |= dict.fromkeys(_THREAD_COUNTS, "1")
    env["PYTHONUSERBASE"] = site.getuserbase()  # finds `pip install --user` packages without HOME
    env[CACHE_VARIABLE] = str(platformdirs.user_cache_path("p2p"))
    env["USER"] = "p2p"  # torch asks for a user name, and /etc/passwd is closed
    if sys.platform == "darwin":
        env["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"
    return env


def job_environment(profile: Profile) -> dict[str, str]:
    """What a job gets on top of its launcher's variables. Called in the controller."""
    env = {}
    if profile.gl:
        env = {name: os.environ[name] for name in _GL_VARIABLES if name in os.environ}
        if "DISPLAY" in env:  # Xlib's default is under HOME, which a job does not share
            env.setdefault("XAUTHORITY", str(Path.home() / ".Xauthority"))
    return env | dict(profile.env)


def readable(profile: Profile) -> list[Path]:
    """Called in the worker, once its variables are set."""
    paths = [*libraries(), *profile.read]
    if profile.gl or profile.gpu_mb:
        paths += map(Path, _GPU_SYSTEM)
    if profile.gl:
        paths += map(Path, _GL_SYSTEM)
        paths += [Path(sys.prefix, "share", "glvnd")]
        for name in ("XAUTHORITY", "LIBGL_DRIVERS_PATH", "__EGL_VENDOR_LIBRARY_DIRS"):
            paths += _search_path(name)
        paths += _search_path("__EGL_VENDOR_LIBRARY_FILENAMES")
    return paths


def devices(profile: Profile) -> list[Path]:
    """Devices that a job can also write to."""
    paths = [Path(os.devnull)]
    if profile.gl or profile.gpu_mb:
        paths += [Path("/dev/dxg"), *Path("/dev").glob("nvidia*")]
    if profile.gl:
        paths.append(Path("/dev/dri"))
    if profile.gpu_mb:
        paths += map(Path, _CUDA_WRITES)
    return paths


@cache
def libraries() -> tuple[Path, ...]:
    """Code and system data. Never a whole prefix or sys.path entry, which may be a home or a checkout."""
    paths = [*map(Path, _SYSTEM), Path(sys.executable), Path(sys.prefix, "pyvenv.cfg")]
    paths += [Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    paths += [Path(prefix, name) for prefix in (sys.prefix, sys.base_prefix) for name in ("lib", "lib64")]
    paths += [path for path in map(Path, sys.path) if path.name in ("site-packages", "dist-packages")]
    paths += _shared_objects()
    paths += [PACKAGE, *(path for path in PACKAGE.iterdir() if path.is_symlink())]
    return tuple(dict.fromkeys(path for path in paths if os.access(path, os.F_OK)))


def _shared_objects() -> Iterator[Path]:
    for folder in _search_path("LD_LIBRARY_PATH"):
        if folder.name in ("lib", "lib64"):
            yield folder
        else:
            yield from folder.glob("*.so")
            yield from folder.glob("*.so.*")


def _search_path(variable: str) -> list[Path]:
    # An empty or relative entry would mean the working directory.
    return [path for path in map(Path, os.environ.get(variable, "").split(os.pathsep)) if path.is_absolute()]
