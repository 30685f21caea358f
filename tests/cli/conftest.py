import json
import signal
import subprocess
import sys

import pytest

from p2p.cli import text
from p2p.cli.app import main

COMMAND = [sys.executable, "-m", "p2p"]


def start(*arguments):
    """The real program, in a process of its own."""
    # Children inherit an ignored Ctrl-C, as a shell's background jobs have, but not a handler.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(
            [*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
    finally:
        signal.signal(signal.SIGINT, previous)


def finish(process):
    out, err = process.communicate(timeout=300)
    assert "Traceback" not in err
    return process.returncode, json.loads(out)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_HOME", str(tmp_path / "home"))
    for console in (text.OUT, text.ERR):
        monkeypatch.setattr(console, "width", 200)


@pytest.fixture
def cli(capsys, monkeypatch):
    """The program in this process, which saves its start-up. Returns the exit code, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["p2p", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run
