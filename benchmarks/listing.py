"""Times the list of a large store, in CPU seconds: `python -m p2p.benchmarks.listing`.

It trains one short session in a temporary store, and lists many copies of that session's summary.
"""

import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import psutil
import typer

import p2p
from p2p.store.database import DATABASE

P2P = [sys.executable, "-m", "p2p"]
REQUESTS = ("/", "/api/sessions", "/?q=pole+77&sort=score")
TOKEN, REPEATS = "listing-benchmark", 5


def fill(home: Path, sessions: int) -> None:
    made = p2p.run("keep the pole upright", env="InvertedPendulum-v5", model="builtin", cores=1)
    copies = (made.model_copy(update={"id": f"{n:08x}", "title": f"pole {n}"}) for n in range(sessions - 1))
    with closing(sqlite3.connect(home / DATABASE)) as database, database:
        rows = ((copy.id, copy.model_dump_json()) for copy in copies)
        database.executemany("INSERT INTO sessions VALUES (?, ?)", rows)


def command_seconds(*arguments: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*P2P, *arguments], stdout=subprocess.DEVNULL, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def request_seconds(server: psutil.Process, address: str, path: str) -> float:
    before = sum(server.cpu_times()[:2])
    with closing(HTTPConnection(address)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
        response = connection.getresponse()
        if not response.read() or response.status != 200:
            raise RuntimeError(f"{path} answered {response.status}")
    return sum(server.cpu_times()[:2]) - before


def main(sessions: int = 10_000) -> None:
    with tempfile.TemporaryDirectory(prefix="p2p-") as home:
        os.environ |= {"P2P_HOME": home, "P2P_TOKEN": TOKEN}
        fill(Path(home), sessions)
        for arguments in (("list",), ("list", "--json")):
            seconds = median(command_seconds(*arguments) for _ in range(3))
            print(f"p2p {' '.join(arguments)}: {seconds:.2f} s")
        with psutil.Popen([*P2P, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
            try:
                url = next(word for line in server.stdout for word in line.split() if "://" in word)
                for path in REQUESTS:
                    first, *rest = (
                        request_seconds(server, urlsplit(url).netloc, path) for _ in range(REPEATS + 1)
                    )
                    print(f"GET {path}: {median(rest):.2f} s, and {first:.2f} s the first time")
            finally:
                server.terminate()


if __name__ == "__main__":
    typer.run(main)
