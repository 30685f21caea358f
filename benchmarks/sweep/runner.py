"""Runs a sweep's stages, several cases at a time on one scheduler, and reports its progress.

`p2p bench --detach` runs this module as a program, which inherits the sweep's lock.
"""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import groupby

import p2p
from p2p.api.controller import LENT, local_scheduler
from p2p.benchmarks.sweep.budget import SharedCostCap
from p2p.benchmarks.sweep.cases import check_case, train_case, with_status
from p2p.envs.catalog import ENV_IDS
from p2p.errors import InputError, as_machine_errors
from p2p.llm.settings import load_settings
from p2p.nodes.placement import scheduler_for
from p2p.nodes.waiting import stopped_by
from p2p.scheduler.local.scheduler import LocalScheduler, ScopedScheduler
from p2p.store.request import Request
from p2p.sweeps.files import write_files
from p2p.sweeps.plan import Controls, SweepCase
from p2p.sweeps.rates import Tally, pass_rate
from p2p.sweeps.record import OPEN, SETTLED, STOP, CaseResult, Ended, Sized, SweepRecord, find
from p2p.sweeps.results import Sweep, rows_of, sweep_of
from p2p.sweeps.revisions import current_results, log_revisions

TICK_SECONDS, QUIET_SECONDS = 0.5, 5.0
IDLE_RATIO = 20
ERRORS = "errors.log"
STOPPED = "It was stopped."
NO_MONEY = "The sweep's cost cap was reached."
ProgressListener = Callable[[Sweep], None]


class SweepStopped(Exception):
    """Ends a wait for other machines that no session's pause would reach."""


def placement(controls: Controls) -> Request:
    """A request with only the choice of machines, which all cases share."""
    return Request(kind="run", env=ENV_IDS[0], nodes=controls.nodes, cluster=controls.cluster)


def run_sweep(record: SweepRecord, on_progress: ProgressListener | None = None) -> Sweep:
    """The caller holds the sweep's lock, and has logged `Began`."""
    reporter = ProgressReporter(record, on_progress)
    try:
        _run_stages(record, reporter.tick)
    finally:
        log_revisions(record)
        sweep = reporter.report()
    return sweep


def _run_stages(record: SweepRecord, on_tick: Callable[[], None]) -> None:
    """However this ends, the sweep can be resumed from there."""
    try:
        with local_scheduler() as shared:
            record.add(Sized(lanes=record.controls.parallel or _lanes(record, shared)))
            record.add(SweepRunner(record, shared, on_tick).run())
    except SweepStopped:
        record.add(Ended(status="stopped", reason=STOPPED))
    except BaseException as error:
        record.add(Ended(status="interrupted", reason=str(error) or "It was interrupted."))
        raise


def _lanes(record: SweepRecord, shared: LocalScheduler) -> int:
    def check_stop() -> None:
        if (record.folder / STOP).exists():
            raise SweepStopped

    with (
        stopped_by(check_stop),
        scheduler_for(placement(record.controls), shared, lambda notice: None) as scheduler,
    ):
        return max(scheduler.cores // record.plan.cores, 1)


class SweepRunner:
    def __init__(self, record: SweepRecord, shared: LocalScheduler, on_tick: Callable[[], None]) -> None:
        self._record, self._shared, self._on_tick = record, shared, on_tick
        self._stopping = threading.Event()
        self._gated: dict[str, str] = {}
        """Why each arm that failed the gate goes no further."""
        cap = record.controls.max_cost
        self._cap = None if cap is None else SharedCostCap(cap, record.lanes, self._costs)

    def run(self) -> Ended:
        record = self._record
        for stage, cases in groupby(record.plan.cases, lambda case: case.stage):
            self._apply_gate(stage - 1)
            results = current_results(record)
            self._run_cases([case for case in cases if not results[case.number].settled])
            if self._stopping.is_set():
                break
        statuses = {result.status for result in record.results.values()}
        if statuses & set(OPEN):
            asked = self._stopping.is_set()
            return Ended(status="stopped", reason=STOPPED if asked else "A session was stopped.")
        if "capped" in statuses:
            return Ended(status="capped", reason=f"It reached its cost cap of ${record.controls.max_cost:g}.")
        if "gated" in statuses:
            return Ended(status="gated", reason=" ".join(self._gated.values()))
        return Ended(status="finished")

    def _apply_gate(self, stage: int) -> None:
        if (gate := self._record.controls.gate) is None:
            return
        rows = [row for row in rows_of(self._record) if row.stage == stage]
        for arm in self._record.plan.arms:
            rate = pass_rate([row for row in rows if row.arm == arm.name])
            if rate and rate.rate < gate:
                cause = f"In stage {stage}, {arm.name} passed {rate.passes} of {rate.cases}"
                self._gated.setdefault(arm.name, f"{cause}, under the gate of {100 * gate:g}%.")

    def _run_cases(self, cases: Sequence[SweepCase]) -> None:
        futures: list[Future[None]] = []
        with ThreadPoolExecutor(self._record.lanes, "case") as pool:
            try:
                futures.extend(pool.submit(self._run_case, case) for case in cases)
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

    def _run_case(self, case: SweepCase) -> None:
        record, result = self._record, self._record.results[case.number]
        if self._stopping.is_set():
            return
        if case.arm.name in self._gated and result.status not in SETTLED:
            record.note(with_status(record, case, "gated", self._gated[case.arm.name]))
            return
        with ScopedScheduler(self._shared) as scoped:
            LENT.set(scoped)
            try:
                with stopped_by(self._check_stop):  # a case has no session while its nodes are checked
                    result = result if result.status in SETTLED else self._train(case)
            except SweepStopped:
                result = with_status(record, case, "pending")
            except Exception as error:  # noqa: BLE001 - the case shows as crashed, and the rest go on
                result = with_status(record, case, "crashed", self._logged(case, error))
            try:
                result = check_case(record, result, case, scoped)
            except Exception as error:  # noqa: BLE001 - the same, for a check that breaks
                broken = {"reference": "error", "reference_reasons": (self._logged(case, error),)}
                result = result.model_copy(update=broken)
        record.note(result)

    def _check_stop(self) -> None:
        if self._stopping.is_set():
            raise SweepStopped

    def _train(self, case: SweepCase) -> CaseResult:
        record = self._record
        if not (self._cap and record.plan.uses_models(case.arm)):
            return train_case(record, case, None)
        while True:
            with self._cap.grant(case.number) as grant:
                if self._stopping.is_set():
                    return with_status(record, case, "pending")
                if grant.limit and (result := train_case(record, case, grant.limit)).status != "capped":
                    return result
                self._cap.ran_out(grant)
                if grant.whole:
                    return with_status(record, case, "capped", NO_MONEY)

    def _costs(self) -> dict[int, float]:
        return {number: result.cost_usd or 0.0 for number, result in list(self._record.results.items())}

    def _logged(self, case: SweepCase, error: Exception) -> str:
        redact, trace = load_settings().redact, "".join(traceback.format_exception(error))
        with (file := self._record.folder / ERRORS).open("a", encoding="utf-8") as log:
            log.write(redact(f"{time.ctime()}, case {case.number}\n{trace}\n"))
        return redact(
            f"{type(error).__name__}: {error} (see sweeps/{self._record.id}/{file.name} in the store)"
        )


class ProgressReporter:
    """Writes a running sweep's files of results, and passes the results to a listener."""

    def __init__(self, record: SweepRecord, listener: ProgressListener | None = None) -> None:
        self._record, self._listener = record, listener
        self._size, self._reported_at, self._took = -1, 0.0, 0.0
        self._total: Tally | None = None

    def tick(self) -> None:
        quiet = time.monotonic() - self._reported_at
        # A large sweep is reported less often, so that this takes a small share of a core.
        if quiet > IDLE_RATIO * self._took and (self._size != self._record.size or quiet > QUIET_SECONDS):
            began = time.thread_time()
            self.report(with_html=False)
            self._took = time.thread_time() - began

    def report(self, with_html: bool = True) -> Sweep:
        """report.html holds the videos, so it is written only when the sweep starts and stops."""
        size, sweep = self._record.size, sweep_of(self._record, held=True)
        if with_html or size != self._size or sweep.total != self._total:
            write_files(sweep, with_html)
        self._size, self._total, self._reported_at = size, sweep.total, time.monotonic()
        if self._listener:
            self._listener(sweep)
        return sweep


if __name__ == "__main__":
    try:
        with as_machine_errors():
            run_sweep(SweepRecord.read(find(sys.argv[1])))
    except InputError as error:
        sys.exit(f"Error: {error}")
