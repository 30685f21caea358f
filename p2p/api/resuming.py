"""Going on with a session, perhaps with another budget, other machines or another video judge."""

from collections.abc import Mapping, Sequence
from typing import Literal

from p2p.api.controller import control, opened
from p2p.errors import InputError
from p2p.inputs.preflight import choose_models, preflight
from p2p.loop.driver import resuming
from p2p.store import lock
from p2p.store.events import Placement, Resumed
from p2p.store.history import History
from p2p.store.request import BUILTIN, Budget
from p2p.store.session import Listener
from p2p.store.summary import Summary


def resume(
    session_id: str,
    *,
    iterations: int | None = None,
    minutes: float | Literal["none"] | None = None,
    steps: int | Literal["none"] | None = None,
    max_cost: float | Literal["none"] | None = None,
    nodes: Sequence[str] | None = None,
    cluster: str | None = None,
    vision_model: str | None = None,
    detach: bool = False,
    on_event: Listener | None = None,
) -> Summary:
    """Go on from the last finished step. A budget, nodes, a cluster or a video judge replace the old.

    "none" lifts a limit. With `cluster="none"` and no `nodes`, it trains on every node.
    """
    limits = {"iterations": iterations, "minutes": minutes, "steps": steps, "max_cost": max_cost}
    changes = {
        name: None if value == "none" else value for name, value in limits.items() if value is not None
    }
    with opened(session_id, on_event) as session:
        history = session.history
        moved = (
            Placement(nodes=nodes, cluster=None if cluster == "none" else cluster)
            if nodes or cluster
            else None
        )

        def resumption() -> Resumed | None:
            session.catch_up()
            return _resumption(history, changes, moved, vision_model)

        with lock.hold(session.folder):
            resumed = resumption()
        if resumed:
            # Without the lock: a node that hangs must not keep the session from being resumed elsewhere.
            preflight(
                history.request.model_copy(update=resumed.changes()), session.env, bool(history.version)
            )
            with lock.hold(session.folder) as held:
                if resumed := resumption():
                    session.emit(resumed)
                    control(session, held, detach)
        return session.summary()


def _resumption(
    history: History,
    changes: Mapping[str, float | str | None],
    moved: Placement | None,
    vision_model: str | None,
) -> Resumed | None:
    """None if the session has nothing left to do."""
    history.require_not_deleted()
    if (changes or vision_model) and history.request.kind == "train":
        raise InputError(
            "--iterations, --minutes, --steps, --max-cost and --vision-model apply to sessions of "
            "`p2p run` only."
        )
    renewed = 0 < history.fresh_start == len(history.iterations)  # by an overrule, say
    spent = history.status == "not_passed" and not changes and not renewed
    finished = history.status == "trained" or (history.status == "passed" and not vision_model)
    if (finished or spent) and not history.has_new_direction:
        return None
    resumed = resuming(history, Budget.model_validate({**dict(history.request.budget), **changes}), moved)
    if vision_model:
        resumed = resumed.model_copy(update={"vision_model": _new_video_judge(history, vision_model)})
    return resumed


def _new_video_judge(history: History, name: str) -> str:
    _, model = choose_models(BUILTIN, name)
    criteria = history.criteria.criteria if history.version else []
    if not model and (styles := [c.name for c in criteria if c.required and not c.measure]):
        raise InputError(
            f"Only a video judge can rate these required criteria: {', '.join(styles)}. "
            "Keep one, or first edit the criteria to make them optional."
        )
    return model or "none"
