"""The `p2p` program as the server runs it, for work that must outlive the server."""

import sys

from p2p.errors import InputError

PROGRAM = (sys.executable, "-P", "-m", "p2p")
REFUSED = 2
"""The exit code for bad input."""


def failure(code: int, output: str) -> Exception:
    """What the program said last. Only its refusal is the request's fault."""
    said = f"\n{output}".rpartition("\nError: ")[2].strip()
    return InputError(said) if code == REFUSED else RuntimeError(said)
