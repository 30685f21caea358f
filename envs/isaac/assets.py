"""Has Isaac Lab read every asset from one folder, which the `describe` command fills and jobs can only read.

Isaac Lab is given asset roots that lead nowhere. So a job's paths are the same on every machine, and only
`AssetCache.fetch` ever meets the real roots.
"""

import importlib
import os
import posixpath
import shutil
import tempfile
from http.client import HTTPException
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import urlretrieve

import isaaclab.utils.assets as theirs

from p2p.envs.errors import EnvError

LAYERS = (".usd", ".usda", ".usdc")
ROOTS = {"isaac://assets": theirs.NUCLEUS_ASSET_ROOT_DIR, "newton://assets": theirs.NEWTON_ASSET_DIR}
FIX = "Check the network, or set ISAACSIM_ASSET_ROOT to a folder or an address that has the assets."


class AssetError(EnvError):
    """An asset cannot be fetched."""


class AssetMissing(AssetError):
    """Its folder or its server says that there is no such file."""


class AssetCache:
    def __init__(self, folder: Path, fetching: bool) -> None:
        self.folder, self._fetching = folder, fetching
        self.sources: list[str] = []
        """The local files that were copied."""
        self.failure: AssetError | None = None
        """The latest. Isaac Lab turns some into errors of its own, which do not name the cause."""

    def local(self, source: str) -> str:
        source = os.fspath(source)
        if any(Path(source).is_relative_to(own) for own in (self.folder, tempfile.gettempdir())):
            return source
        try:
            return str(self.fetch(source))
        except AssetError as error:
            self.failure = error
            raise

    def fetch(self, source: str) -> Path:
        """Copies an asset, and all that it refers to, unless it is there already."""
        scheme, host, path = _split(source)
        copy = self.folder / (scheme or "file") / quote(host, safe="") / path.lstrip("/")
        if not copy.is_file():
            if not self._fetching:
                raise AssetMissing(
                    f"{source} was not among the assets that the task loaded when it was prepared."
                )
            copy.parent.mkdir(parents=True, exist_ok=True)
            self._copy(_real(source), copy)
            try:
                if copy.suffix.lower() in LAYERS:
                    self._follow(source, copy)
            except AssetError:
                copy.unlink()  # or the next request would take it for whole
                raise
        return copy

    def _copy(self, origin: str, copy: Path) -> None:
        scheme = _split(origin)[0]
        try:
            if scheme in ("http", "https"):
                urlretrieve(quote(origin, safe="%/:=&?~+!$,;@[]"), copy)
            elif scheme == "omniverse":
                client = importlib.import_module("omni.client")
                if (result := client.copy(origin, str(copy))) != client.Result.OK:
                    raise (FileNotFoundError if result == client.Result.ERROR_NOT_FOUND else OSError)(result)
            elif scheme:
                raise OSError(f"{scheme}: is not a kind of address that p2p fetches")
            else:
                shutil.copyfile(origin, copy)
                self.sources.append(origin)
        except (OSError, HTTPException, ImportError) as error:
            copy.unlink(missing_ok=True)
            # S3 answers 403 for a file that is not there.
            gone = isinstance(error, HTTPError) and error.code in (403, 404)
            kind = AssetMissing if gone or isinstance(error, FileNotFoundError) else AssetError
            cause = getattr(error, "strerror", None) or error
            raise kind(f"The asset {origin} could not be fetched ({cause}). {FIX}") from error

    def _follow(self, source: str, copy: Path) -> None:
        """Fetch what a USD layer refers to, and point it at those copies."""
        from pxr import Sdf, Tf, UsdUtils

        try:
            layer = Sdf.Layer.OpenAsAnonymous(str(copy))
        except Tf.ErrorException:
            layer = None
        if not layer:
            raise AssetError(f"The asset {_real(source)} is not a USD file. {FIX}")
        references: dict[str, str] = {}
        UsdUtils.ModifyAssetPaths(layer, lambda reference: references.setdefault(reference, reference))
        for reference in filter(None, list(references)):
            try:
                target = self.fetch(_join(source, reference))
                references[reference] = "./" + os.path.relpath(target, copy.parent)
            except AssetMissing:
                if reference.lower().endswith(LAYERS):  # without a texture or a shader, physics is the same
                    raise
        if any(posixpath.normpath(old) != posixpath.normpath(new) for old, new in references.items()):
            UsdUtils.ModifyAssetPaths(layer, lambda reference: references.get(reference, reference))
            layer.Export(str(copy))


def _split(source: str) -> tuple[str, str, str]:
    if "://" not in source:
        return "", "", os.path.abspath(source)  # noqa: PTH100 (it also removes "..")
    parts = urlsplit(source)
    return parts.scheme, parts.netloc, posixpath.normpath("/" + parts.path.lstrip("/"))


def _join(source: str, reference: str) -> str:
    if "://" in reference:
        return reference
    scheme, host, path = _split(_real(source) if reference.startswith("/") else source)
    joined = posixpath.normpath(posixpath.join(posixpath.dirname(path), reference))
    return f"{scheme}://{host}{joined}" if scheme else joined


def _real(source: str) -> str:
    for ours, root in ROOTS.items():
        if source.startswith(f"{ours}/"):
            return root + source.removeprefix(ours)
    return source


_cache = AssetCache(Path(os.devnull), fetching=False)


def use(folder: Path, fetching: bool = False) -> AssetCache:
    global _cache
    _cache = AssetCache(folder, fetching)
    return _cache


def _redirect() -> None:
    """Isaac Lab's modules bind these names when they are imported, so this module must come first."""
    os.environ.pop("ISAACSIM_ASSET_REGION_PROFILE", None)  # ROOTS has taken it in
    with patch.dict(os.environ, zip(("ISAACSIM_ASSET_ROOT", "NEWTON_ASSET_DIR"), ROOTS, strict=True)):
        importlib.reload(theirs)
    retrieve, read = theirs.retrieve_file_path, theirs.read_file

    def check_file_path(path: str) -> int:
        try:
            return int(Path(_cache.local(path)).is_file())
        except AssetMissing:
            return 0

    def retrieve_file_path(path: str, *arguments: Any, **options: Any) -> str:
        return str(retrieve(_cache.local(path), *arguments, **options))

    theirs.check_file_path, theirs.retrieve_file_path = check_file_path, retrieve_file_path
    theirs.read_file = lambda path: read(_cache.local(path))


_redirect()
