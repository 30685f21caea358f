"""What passes between the policy and the simulator: actions, observations and the normaliser."""

from typing import TYPE_CHECKING, Any

import numpy as np

from p2p.envs.rollout import action_bounds
from p2p.training.checkpoint import CLIP_OBS, Checkpoint
from p2p.training.tensors import nest
from p2p.triage_agent.probes.registry import (
    Cause,
    Change,
    FixContext,
    Sign,
    after,
    correction,
    normal,
    not_measured,
    probe,
)
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.training.trial import Trainer
    from p2p.triage_agent.context import ProbeContext

STEPS, GENTLE, TOLERANCE = 12, 0.02, 0.05


@correction("the action scale", restarts=True)
def calibrate_actions(patient: FixContext) -> Change:
    """Scale actions by the inverse of the measured gain."""
    gain = patient.reading.values.get("gain") or 1.0
    return Change(f"Divide actions by {gain:.3g} on their way to the motors.", mend=gain)


@calibrate_actions.mender
def _calibrate(trial: "Trainer", gain: float) -> None:
    send = trial.env.step_async
    trial.env.step_async = lambda actions: send(actions / gain)  # type: ignore[method-assign]


@correction("the saved normaliser", restarts=True)
def save_live_normaliser(patient: FixContext) -> Change:
    """Write the running normaliser's statistics into every checkpoint."""
    return Change("Write the running normaliser's statistics into every checkpoint.", mend=1)


@save_live_normaliser.mender
def _save(trial: "Trainer", _: float) -> None:
    def with_live(saved: Checkpoint) -> Checkpoint:
        return Checkpoint(saved.header, saved.arrays | nest(obs_rms=vars(trial.normaliser.obs_rms)))

    after(trial, "checkpoint", with_live)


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
GARBLED = Cause(
    "actions_garbled",
    "environment",
    "The motors do not get the actions that the policy chose.",
    [GAP],
    advice="Look for whatever delays, reorders, clips or drops actions on their way to the simulator.",
)
BLIND = Cause(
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


@probe(SCALE, GARBLED)
def action_path(rig: "ProbeContext") -> ProbeResult:
    """Sends known actions, gentle and full, and reads the gain and the saturation at the motors."""
    trial, rng = rig.small(), np.random.default_rng(0)
    low, high = action_bounds(trial.env.sim.robot)

    def send(vigour: float) -> tuple[np.ndarray, np.ndarray]:
        pairs = []
        for _ in range(STEPS):
            action = (vigour * rng.uniform(low, high, (trial.env.num_envs, len(low)))).astype(np.float32)
            done = trial.normaliser.step(action)[2]
            sim: Any = trial.env.sim
            # In Isaac Lab, only as far as the task.
            arrived = sim.read("action") if rig.in_isaac_lab else sim.applied_action()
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
        return GARBLED.found(
            f"No gain explains what the motors get: {error:.0%} is left over.", None, **values
        )
    text = f"The motors get {gain:.3g} times each action, and {saturated:.0%} of actions in range saturate."
    return SCALE.found(text, None, **values) if abs(gain - 1) > TOLERANCE else normal(text, **values)


@probe(BLIND)
def observation_path(rig: "ProbeContext") -> ProbeResult:
    """Compares what the policy is given with the simulator's observation, normalised."""
    trial, rng, errors = rig.small(), np.random.default_rng(0), []
    (low, high), moments = action_bounds(trial.env.sim.robot), vars(trial.normaliser.obs_rms)
    for _ in range(STEPS):
        given = trial.normaliser.step(rng.uniform(low, high, (trial.env.num_envs, len(low))))[0]
        true, moments = trial.env.sim.observation, vars(trial.normaliser.obs_rms)
        own = slice(true.shape[1])
        due = np.clip(
            (true - moments["mean"][own]) / np.sqrt(moments["var"][own] + 1e-8), -CLIP_OBS, CLIP_OBS
        )
        errors.append(np.abs(np.asarray(given)[:, own] - due).mean(0))
    if not np.isfinite(errors).all():
        return not_measured("The observations are not finite.")
    wrong = np.mean(errors, axis=0) > TOLERANCE
    text = f"{wrong.sum()} of the policy's {len(wrong)} inputs differ from the simulator's observation."
    return BLIND.found(text, wrong=wrong.sum()) if wrong.any() else normal(text, wrong=0)


@probe(DRIFT)
def normaliser_round_trip(rig: "ProbeContext") -> ProbeResult:
    """Saves a running trial and loads it, and compares how the two normalise observations."""
    trial, loaded, path = rig.small(), rig.small(), rig.folder / "round-trip.safetensors"
    trial.update()
    trial.checkpoint().save(path)
    loaded.restore(Checkpoint.load(path))
    raw = trial.normaliser.get_original_obs()
    before, later = (np.asarray(t.normaliser.normalize_obs(raw)) for t in (trial, loaded))
    drift = float(np.abs(before - later).mean())
    text = f"After a save and a load, normalised observations shift by {drift:.3g} standard deviations."
    return DRIFT.found(text, drift=drift) if drift > 0.01 else normal(text, drift=drift)
