"""The flags of `p2p run` that a suite's row may carry."""

import shlex
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath

from p2p.envs.conditions import TERRAINS
from p2p.errors import InputError

COLUMN = "p2p_options"


@dataclass(frozen=True)
class RowOptions:
    deployable: bool = False
    terrain: str = ""
    motion: str = ""
    """A path from the CSV's folder, and inside it."""

    @classmethod
    def parse(cls, text: str) -> "RowOptions":
        try:
            words = iter(shlex.split(text.replace("\\", "/")))
        except ValueError:
            raise InputError(f"its {COLUMN} has a quote that never closes. Close it.") from None
        given: dict[str, str] = {}
        for word in words:
            flag, equals, value = word.partition("=")
            if word != "--deployable" and flag not in ("--terrain", "--motion"):
                raise InputError(
                    f"its {COLUMN} has {word!r}. Give only --deployable, --terrain NAME and --motion FILE."
                )
            if flag in given:
                raise InputError(f"its {COLUMN} has {flag} twice. Remove one.")
            given[flag] = value if equals or flag == "--deployable" else next(words, "")
        terrain, motion = given.get("--terrain", "").lower(), given.get("--motion", "")
        if "--terrain" in given and terrain not in TERRAINS:
            raise InputError(f"its --terrain is {terrain!r}. Give one of: {', '.join(TERRAINS)}.")
        if "--motion" in given:
            # Or an uploaded CSV could have any of the server's files read as a clip.
            if not motion or PureWindowsPath(motion).anchor or ".." in PurePosixPath(motion).parts:
                raise InputError(
                    f"its --motion is {motion!r}. Put the clip in the CSV's folder or below it, and give its "
                    "path from there."
                )
            if len(given) > 1:
                raise InputError("its --motion does not go with --deployable or --terrain. Remove one.")
        return cls("--deployable" in given, terrain, motion and str(PurePosixPath(motion)))

    def __str__(self) -> str:
        words = ["--deployable"] * self.deployable + ["--terrain", self.terrain] * bool(self.terrain)
        return shlex.join(words + ["--motion", self.motion] * bool(self.motion))
