"""Checking a reward file before any session uses it."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from p2p.api.controller import dry_run, local_scheduler
from p2p.errors import InputError
from p2p.inputs.environment import chosen_env, for_reward
from p2p.inputs.files import check_picture_name, read_reward, save_picture
from p2p.inputs.preflight import as_input_errors
from p2p.training.results import DryRun
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import RenderClient
from p2p.workers.sketch_client import DrawnSketch, draw_sketch


class CheckedReward(DryRun):
    sketch: DrawnSketch | None = None


def check(
    file: str | Path,
    *,
    env: str,
    env_kwargs: Mapping[str, Any] | None = None,
    picture: str | Path | None = None,
    deployable: bool = False,
    terrain: str | None = None,
) -> CheckedReward:
    """Dry-run a reward file, confined. A fault in it is an `InputError` that names its line or term.

    Its sketch, if it has one, is drawn to the JPEG file `picture`: by default NAME.sketch.jpg, beside it.
    """
    check_picture_name(picture)
    with (
        tempfile.TemporaryDirectory(prefix="p2p-") as staging,
        as_input_errors(),
        local_scheduler() as scheduler,
    ):
        source = read_reward(file)
        chosen = for_reward(chosen_env(env, env_kwargs, deployable, terrain), source).keep(Path(staging))
        chosen.describe()
        result = dry_run(scheduler, chosen, source)
        if not result.sketched:
            if picture:
                raise InputError(f"{file} has no SKETCH, so there is no picture to write. Add one.")
            return CheckedReward(**vars(result))
        jobs = JobClient(scheduler, chosen)
        try:
            sketch = draw_sketch(jobs, RenderClient(jobs), source, Path(staging, "sketch"))
        except JobFailed as error:
            raise InputError(str(error)) from error
        if sketch.picture:
            target = save_picture(sketch.picture, picture or Path(file).with_suffix(".sketch.jpg"))
            sketch = sketch.model_copy(update={"picture": target})
        return CheckedReward(**vars(result), sketch=sketch)
