"""What passes between the policy and the simulator: actions, observations and the normaliser."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from p2p.envs.rollout import action_bounds
from p2p.training.checkpoint import CLIP_OBS, Checkpoint
from p2p.training.tensors import nest, section
from p2p.triage_agent.probes.registry import (
    Cause,
    Change,
    FixContext,
    Sign,
    after,
    fix_for,
    normal,
    not_measured,
    probe,
)
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.training.trainer import Trainer
    from p2p.training.vec_env import Transition
    from p2p.triage_agent.job import ProbeContext

STEPS, GENTLE, TOLERANCE = 12, 0.02, 0.05


@fix_for("the action scale", restarts=True)
def calibrate_actions(context: FixContext) -> Change:
    """Scale actions by the inverse of the measured gain."""
    gain = context.reading.values.get("gain") or 1.0
    return Change(f"Divide actions by {gain:.3g} on their way to the motors.", value=gain)


@calibrate_actions.patch
def _calibrate(trainer: "Trainer", gain: float) -> None:
    env: Any = trainer.env
    send, follow = env.step, env.sim.follow
    if env.controller:  # its law makes the actions
        env.sim.follow = lambda law, steps: follow(lambda read: law(read) / gain, steps)
    else:
        env.step = lambda actions: send(actions / gain)


@fix_for("the saved normaliser", restarts=True)
def save_live_normaliser(context: FixContext) -> Change:
    """Write the running normaliser's statistics into every checkpoint."""
    return Change("Write the running normaliser's statistics into every checkpoint.", value=1)


@save_live_normaliser.patch
def _save(trainer: "Trainer", _: float) -> None:
    def with_live(saved: Checkpoint) -> Checkpoint:
        return Checkpoint(saved.header, saved.arrays | nest(obs_rms=trainer.ppo.normaliser.obs_rms.arrays()))

    after(trainer, "checkpoint", with_live)


GAP = Sign("eval.transfer_gap", 2, above=0.4)
SCALE = Cause(
    "wrong_action_scale",
    "environment",
    "Actions reach the motors too weak, or so strong that they saturate.",
    [
        Sign("start.reward_spread", 2.5, below=0.3, relative=True),
        Sign("start.reward_spread", 2.5, above=1.2, below=3, relative=True),
        Sign("eval.transfer_gap", 1, above=0.4),
    ],
    calibrate_actions,
)
BAD_ACTIONS = Cause(
    "actions_garbled",
    "environment",
    "The motors do not get the actions that the policy chose.",
    [GAP],
    advice="Look for whatever delays, reorders, clips or drops actions on their way to the simulator.",
)
BAD_OBSERVATIONS = Cause(
    "observations_garbled",
    "environment",
    "The policy does not see the simulator's present state.",
    [GAP],
    advice="Look for whatever delays, reorders, masks or rescales observations on their way to the policy.",
)
DRIFT = Cause(
    "normaliser_drift",
    "learner",
    "The observation normaliser does not survive a save and a load.",
    [Sign("eval.transfer_gap", 2.5, above=0.4), Sign("start.reward_spread", 1, 0.85, 1.15, relative=True)],
    save_live_normaliser,
)


def _step(trainer: "Trainer", action: np.ndarray) -> "Transition":
    return trainer.env.step(trainer.env.bounds[0].new_tensor(action))


@probe(SCALE, BAD_ACTIONS)
def action_path(ctx: "ProbeContext") -> ProbeResult:
    """Sends known actions, gentle and full, and reads the gain and the saturation at the motors."""
    trainer, rng = ctx.small(), np.random.default_rng(0)
    low, high = action_bounds(trainer.env.sim.robot)
    if controller := trainer.env.controller:  # one that adds nothing, so that the actions are known
        zeros = {name: 0 * getattr(controller, name) for name in ("stiffness", "damping", "feedforward")}
        trainer.env.controller = replace(controller, scale=np.ones(len(low)), **zeros)

    sim: Any = trainer.env.sim
    delay = sim.randomiser.delay_steps if ctx.on_mujoco and sim.randomiser else 0  # which is meant

    def send(vigour: float) -> tuple[np.ndarray, np.ndarray]:
        pairs = []
        for _ in range(STEPS):
            action = (vigour * rng.uniform(low, high, (trainer.env.num_envs, len(low)))).astype(np.float32)
            done = np.any([_step(trainer, action).done.numpy() for _ in range(1 + delay)], axis=0)
            # In Isaac Lab or a person's own environment, only as far as its code.
            arrived = sim.applied_action() if ctx.on_mujoco else sim.read("action")
            pairs.append((action[~done], arrived[~done].copy()))
        sent, got = (np.concatenate(side) for side in zip(*pairs, strict=True))
        return sent, np.clip(got, low, high)

    (sent, got), (full, got_full) = send(GENTLE), send(0.95)
    if not (len(sent) and len(full)):
        return not_measured("Every episode ends at its first step.")
    gain = float((sent * got).sum() / np.square(sent).sum())
    error = float(
        np.linalg.norm(np.clip(gain * full, low, high) - got_full) / (np.linalg.norm(got_full) or 1)
    )
    saturated = float(((got_full <= low) | (got_full >= high)).mean())
    values = {"gain": gain, "saturated": saturated, "error": error}
    if error > TOLERANCE or abs(gain) < 1e-6:
        return BAD_ACTIONS.found(
            f"No gain explains what the motors get: {error:.0%} is left over.", None, **values
        )
    text = f"The motors get {gain:.3g} times each action, and {saturated:.0%} of actions in range saturate."
    return SCALE.found(text, None, **values) if abs(gain - 1) > TOLERANCE else normal(text, **values)


@probe(BAD_OBSERVATIONS)
def observation_path(ctx: "ProbeContext") -> ProbeResult:
    """Compares what the policy is given with the simulator's observation, normalised."""
    trainer, rng, errors = ctx.small(), np.random.default_rng(0), []
    (low, high), normaliser = action_bounds(trainer.env.sim.robot), trainer.ppo.normaliser
    for _ in range(STEPS):
        step = _step(trainer, rng.uniform(low, high, (trainer.env.num_envs, len(low))))
        given = normaliser.observe(step.observation)
        true, moments = trainer.env.sim.observation, section(nest(rms=normaliser.obs_rms.arrays()), "rms")
        own = slice(true.shape[1])
        due = np.clip(
            (true - moments["mean"][own]) / np.sqrt(moments["var"][own] + 1e-8), -CLIP_OBS, CLIP_OBS
        )
        errors.append(np.abs(np.asarray(given)[:, own] - due).mean(0))
    if not np.isfinite(errors).all():
        return not_measured("The observations are not finite.")
    wrong = np.mean(errors, axis=0) > TOLERANCE
    text = f"{wrong.sum()} of the policy's {len(wrong)} inputs differ from the simulator's observation."
    return BAD_OBSERVATIONS.found(text, wrong=wrong.sum()) if wrong.any() else normal(text, wrong=0)


@probe(DRIFT)
def normaliser_round_trip(ctx: "ProbeContext") -> ProbeResult:
    """Saves a running trial and loads it, and compares how the two normalise observations."""
    trainer, loaded, path = ctx.small(), ctx.small(), ctx.folder / "round-trip.safetensors"
    trainer.update()
    trainer.checkpoint().save(path)
    loaded.restore(Checkpoint.load(path))
    raw = _step(trainer, np.zeros((trainer.env.num_envs, len(trainer.env.bounds[0])))).observation
    before, later = (t.ppo.normaliser.normalised(raw).numpy() for t in (trainer, loaded))
    drift = float(np.abs(before - later).mean())
    text = f"After a save and a load, normalised observations shift by {drift:.3g} standard deviations."
    return DRIFT.found(text, drift=drift) if drift > 0.01 else normal(text, drift=drift)
