"""Everything that can be known to fail before a session starts or resumes."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.envs.gym.backend import NO_WARP
from p2p.envs.gym.code import Manifest
from p2p.errors import InputError, first_problem
from p2p.llm.errors import ModelSetupError
from p2p.llm.settings import resolve_model
from p2p.nodes.placement import check_placement
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.reader import read
from p2p.scheduler.sandbox.confinement import protections
from p2p.store.request import BUILTIN, Request
from p2p.training.presets import BadSetting, preset_for


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(f"Bad value for {first_problem(error)}") from error
    except (EnvError, ModelSetupError, Refusal, BadSetting) as error:
        raise InputError(str(error)) from error


def choose_models(model: str | None, vision_model: str | None) -> tuple[str, str | None]:
    """The video judge is the author's model unless another, or `none`, is named."""
    author = resolve_model(model)
    if vision_model and vision_model.strip().lower() == "none":
        return author, None
    vision = resolve_model(vision_model) if vision_model else author
    return author, None if vision == BUILTIN else vision


def preflight(request: Request, env: Env | None = None, has_criteria: bool = False) -> None:
    """`env` is the session's own, where it keeps a copy of the robot."""
    robot = (env or request.environment).describe()
    preset_for(robot).ppo.changed(request.ppo)
    if request.sim != "auto" and Env(request.env).backend.external:
        raise InputError(
            f"{request.env} is an Isaac Lab task, which runs on its own simulator. Leave --sim out."
        )
    if request.sim == "warp" and Env(request.env).is_module:
        raise InputError(f"{request.env} {NO_WARP}")
    if env and env.code:
        Manifest.of(env.code).require_unchanged()
    check_placement(request)
    if request.kind == "train":
        return
    if request.references and not (request.vision_model or has_criteria):
        raise InputError(
            "--image and --video need a vision model. Set a key, or pass --vision-model provider:name."
        )
    if not request.intent and not (request.references and request.model != BUILTIN):
        raise InputError('The intent is empty. Say what the robot should do, such as "run forward".')
    if (
        request.model == BUILTIN
        and not has_criteria
        and not (request.criteria and request.reward is not None)
    ):
        read(request.intent, robot)
    if models := {request.model, request.vision_model or BUILTIN} - {BUILTIN}:
        _check_models(models, request)


def _check_models(models: set[str], request: Request) -> None:
    gap = next((p for p in protections() if p.name in ("files", "network") and not p.enforced), None)
    if gap and not request.unconfined:
        raise InputError(
            f"This system cannot keep model-written code away from your {gap.name}. {gap.detail} "
            "Pass --unconfined to run it all the same, or use --model builtin."
        )
    for model in models:
        resolve_model(model)
        if request.budget.max_cost is not None:
            from p2p.llm.billing import require_price

            require_price(model)
