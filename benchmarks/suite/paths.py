"""The suite's folder, and what `--env` takes for those of its robots that are files."""

from importlib.resources import files
from pathlib import Path

FOLDER = Path(str(files("p2p.benchmarks.suite")))
QUADRUPED = str(FOLDER / "quadruped.urdf")
GO1, PANDA = "menagerie:unitree_go1", "menagerie:franka_emika_panda/mjx_single_cube"
