"""`p2p verify`: checks a bundle's every byte, then has its contents replayed."""

import errno
import hashlib
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError, computed_field

from p2p.errors import InputError, MachineError, out_of_space, with_remedy
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.triage_agent.evidence import FORMAT_VERSION, MANIFEST, SEAL_BYTES, Manifest, seal_of
from p2p.triage_agent.replaying import BundleCheck, replay_bundle

MOST_BYTES, MOST_FILES = 4 << 30, 10_000
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    NotImplementedError,
    RuntimeError,
    ValueError,
    OSError,
)


class Verification(BaseModel):
    session: str | None
    sha256: str
    """Of the bundle without its last 64 bytes. A changed bundle can be sealed again, but not to this."""
    checks: list[BundleCheck]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(check.status != "failed" for check in self.checks)


def verify_bundle(
    path: Path, scheduler: Callable[[], AbstractContextManager[LocalScheduler]]
) -> Verification:
    if not path.is_file():
        raise InputError(
            f"{path} is not a file. `p2p export ID --format evidence --out PATH` writes a bundle."
        )
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES >> 30} GB, which is the limit for a bundle.")
    try:
        with path.open("rb") as file:
            start = file.read(2)
            file.seek(max(path.stat().st_size - SEAL_BYTES, 0))
            sealed = file.read() == (digest := seal_of(path)).encode()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if start != b"PK" and not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an evidence bundle. `p2p export ID --format evidence` writes one.")
    checks = [
        BundleCheck.of(
            "seal", sealed, "Every byte is as it was written.", "The file has changed since it was written."
        )
    ]
    with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
        session = None
        try:
            manifest, changed = _unpack(path, Path(scratch))
        except InputError:
            if sealed:
                raise
            checks.append(BundleCheck(name="hashes", status="failed", detail="Its manifest cannot be used."))
        except (*DAMAGE, ValidationError) as error:
            if isinstance(error, OSError) and (out_of_space(str(error)) or error.errno == errno.EFBIG):
                raise MachineError(with_remedy(f"{path} cannot be unpacked: {error.strerror}")) from error
            checks.append(
                BundleCheck(name="hashes", status="failed", detail=f"It cannot be unpacked: {error}")
            )
        else:
            session, good = manifest.session, f"All {len(manifest.sha256)} files match the manifest."
            checks.append(
                BundleCheck.of(
                    "hashes", not changed, good, f"Changed, added or missing: {', '.join(changed)}"
                )
            )
            if sealed and not changed:
                checks += replay_bundle(Path(scratch), scheduler)
    return Verification(session=session, sha256=digest, checks=checks)


def _unpack(path: Path, folder: Path) -> tuple[Manifest, list[str]]:
    """Returns the manifest, and the names of the files that disagree with it."""
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if len(members) > MOST_FILES or sum(member.file_size for member in members) > MOST_BYTES:
            raise InputError(f"{path} unpacks to over {MOST_BYTES >> 30} GB or {MOST_FILES:,} files.")
        manifest = Manifest.model_validate_json(archive.read(MANIFEST))
        if manifest.format_version > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer p2p. Upgrade p2p to verify it.")
        found = {}
        for member in members:
            name = PurePosixPath(member.filename)
            if name.is_absolute() or ".." in name.parts:
                raise ValueError(f"{member.filename!r} lies outside the bundle")
            try:
                with Path(archive.extract(member, folder)).open("rb") as file:
                    found[member.filename] = hashlib.file_digest(file, "sha256").hexdigest()
            except (zipfile.BadZipFile, zlib.error):
                found[member.filename] = "damaged"
    names = (found.keys() | manifest.sha256.keys()) - {MANIFEST}
    return manifest, sorted(name for name in names if found.get(name) != manifest.sha256.get(name))
