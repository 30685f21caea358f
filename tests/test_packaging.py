import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_built_from_the_sdist_holds_every_file_of_the_linked_packages(tmp_path):
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=left_out)
    packages = [source / "p2p", *(link for link in (source / "p2p").iterdir() if link.is_symlink())]
    wanted = {
        file.relative_to(source).as_posix()
        for package in packages
        for file in package.rglob("*")
        if file.is_file()
    }

    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert {"p2p/envs/state.py", "p2p/judges/video_judge.md"} <= shipped == wanted
