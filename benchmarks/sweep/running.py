"""Takes a sweep through its stages, several cases at a time, on one scheduler."""

import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import groupby

import p2p
from p2p.api.driving import LENT, local_scheduler
from p2p.benchmarks.sweep import playing
from p2p.benchmarks.sweep.budget import Purse
from p2p.envs.catalog import ENV_IDS
from p2p.llm.settings import load_settings
from p2p.nodes.placement import scheduler_for
from p2p.scheduler.local.scheduler import Lane, LocalScheduler
from p2p.store.request import Request
from p2p.sweeps.entries import OPEN, SETTLED, Ended, Result, Sized
from p2p.sweeps.plan import Case, Controls
from p2p.sweeps.record import STOP, Record
from p2p.sweeps.report import rows_of
from p2p.sweeps.revisions import current
from p2p.sweeps.tally import passing

TICK_SECONDS = 0.5
ERRORS = "errors.log"
NO_MONEY = "The sweep's cost cap was reached."


def placement(controls: Controls) -> Request:
    """A request that stands for every case, in the choice of machines."""
    return Request(kind="run", env=ENV_IDS[0], nodes=controls.nodes, cluster=controls.cluster)


def run(record: Record, on_tick: Callable[[], None]) -> None:
    """The caller holds the sweep's lock. However this ends, the sweep can go on from there."""
    try:
        with local_scheduler() as shared:
            record.add(Sized(lanes=record.controls.parallel or _lanes(record, shared)))
            record.add(Runner(record, shared, on_tick).run())
    except BaseException as error:
        record.add(Ended(status="interrupted", reason=str(error) or "It was interrupted."))
        raise


def _lanes(record: Record, shared: LocalScheduler) -> int:
    with scheduler_for(placement(record.controls), shared, lambda notice: None) as scheduler:
        return max(scheduler.cores // record.plan.cores, 1)


class Runner:
    def __init__(self, record: Record, shared: LocalScheduler, on_tick: Callable[[], None]) -> None:
        self._record, self._shared, self._on_tick = record, shared, on_tick
        self._stopping = threading.Event()
        self._barred: dict[str, str] = {}
        """Why each arm that failed the gate goes no further."""
        cap = record.controls.max_cost
        self._purse = None if cap is None else Purse(cap, record.lanes, self._costs)

    def run(self) -> Ended:
        record = self._record
        for stage, cases in groupby(record.plan.cases, lambda case: case.stage):
            self._apply_gate(stage - 1)
            results = current(record)
            self._side_by_side([case for case in cases if not results[case.number].settled])
            if self._stopping.is_set():
                break
        statuses = {result.status for result in record.results.values()}
        if statuses & set(OPEN):
            asked = self._stopping.is_set()
            return Ended(status="stopped", reason="It was stopped." if asked else "A session was stopped.")
        if "capped" in statuses:
            return Ended(status="capped", reason=f"It reached its cost cap of ${record.controls.max_cost:g}.")
        if "gated" in statuses:
            return Ended(status="gated", reason=" ".join(self._barred.values()))
        return Ended(status="finished")

    def _apply_gate(self, stage: int) -> None:
        if (gate := self._record.controls.gate) is None:
            return
        rows = [row for row in rows_of(self._record) if row.stage == stage]
        for arm in self._record.plan.arms:
            rate = passing([row for row in rows if row.arm == arm.name])
            if rate and rate.rate < gate:
                cause = f"In stage {stage}, {arm.name} passed {rate.passes} of {rate.cases}"
                self._barred.setdefault(arm.name, f"{cause}, under the gate of {100 * gate:g}%.")

    def _side_by_side(self, cases: Sequence[Case]) -> None:
        futures: list[Future[None]] = []
        with ThreadPoolExecutor(self._record.lanes, "case") as pool:
            try:
                futures.extend(pool.submit(self._play, case) for case in cases)
                self._watch(futures, self._on_tick)
            except BaseException:  # or leaving the pool would wait for every case
                self._stopping.set()
                self._watch(futures, lambda: None)
                raise
        for future in futures:
            future.result()

    def _watch(self, futures: list[Future[None]], on_tick: Callable[[], None]) -> None:
        while wait(futures, TICK_SECONDS).not_done:
            if (self._record.folder / STOP).exists():
                self._stopping.set()
            if self._stopping.is_set():
                for result in list(self._record.results.values()):
                    if result.status == "running" and result.session:
                        p2p.pause(result.session, wait=False)
            on_tick()

    def _play(self, case: Case) -> None:
        record, result = self._record, self._record.results[case.number]
        if self._stopping.is_set():
            return
        if case.arm.name in self._barred and result.status not in SETTLED:
            record.note(playing.changed(record, case, "gated", self._barred[case.arm.name]))
            return
        with Lane(self._shared) as lane:
            LENT.set(lane)
            try:
                result = result if result.status in SETTLED else self._train(case)
            except Exception as error:  # noqa: BLE001 - the case shows as crashed, and the rest go on
                result = playing.changed(record, case, "crashed", self._logged(case, error))
            try:
                result = playing.check(record, result, case, lane)
            except Exception as error:  # noqa: BLE001 - the same, for a check that breaks
                broken = {"reference": "error", "reference_reasons": (self._logged(case, error),)}
                result = result.model_copy(update=broken)
        record.note(result)

    def _train(self, case: Case) -> Result:
        record = self._record
        if not (self._purse and record.plan.uses_models(case.arm)):
            return playing.train(record, case, None)
        while True:
            with self._purse.grant(case.number) as grant:
                if self._stopping.is_set():
                    return playing.changed(record, case, "pending")
                if grant.limit and (result := playing.train(record, case, grant.limit)).status != "capped":
                    return result
                self._purse.ran_out(grant)
                if grant.whole:
                    return playing.changed(record, case, "capped", NO_MONEY)

    def _costs(self) -> dict[int, float]:
        return {number: result.cost_usd or 0.0 for number, result in list(self._record.results.items())}

    def _logged(self, case: Case, error: Exception) -> str:
        redact, trace = load_settings().redact, "".join(traceback.format_exception(error))
        with (file := self._record.folder / ERRORS).open("a", encoding="utf-8") as log:
            log.write(redact(f"{time.ctime()}, case {case.number}\n{trace}\n"))
        return redact(
            f"{type(error).__name__}: {error} (see sweeps/{self._record.id}/{file.name} in the store)"
        )
