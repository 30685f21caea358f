"""A session's state: what its events add up to."""

import threading
from typing import Protocol, TypeVar, cast

from p2p.errors import InputError
from p2p.judges.claims import restated
from p2p.judges.criteria import Criteria
from p2p.judges.verdict import is_clear_gain
from p2p.store import episodes, steering
from p2p.store import events as ev
from p2p.store.calls import ModelCall
from p2p.store.iteration import Evaluation, Iteration, Trial
from p2p.store.request import Budget, Request

REPEATED = "-for-"
"""In an evaluation's id, before the episode length or criteria version for which it repeats another."""
_VIEWS_LOCK = threading.Lock()


class View(Protocol):
    def apply(self, event: ev.FeatureEvent, place: int) -> None:
        """It is given every feature's events, with their places in the log."""


SomeView = TypeVar("SomeView", bound=View)


class History:
    request: Request
    first_budget: Budget

    def __init__(self) -> None:
        self.status: ev.Status = "running"
        self.reason = self.stage = ""
        self.created = self.running_seconds = self.train_seconds = self._last_time = 0.0
        self.versions: list[ev.CriteriaFrozen] = []
        self.iterations: list[Iteration] = []
        self.trials: dict[str, Trial] = {}
        self.evaluations: dict[str, Evaluation] = {}
        self.plans: dict[str, ev.Planned] = {}
        self.calls: list[ModelCall] = []
        self.notices: list[str] = []
        self.corrections: list[steering.Correction] = []
        self.edited: steering.RewardEdited | None = None
        """A reward by hand that has yet to train."""
        self._untrained_edit: steering.RewardEdited | None = None
        self.requested: set[str] = set()
        """What the present controller has been asked to do."""
        self.status_before: ev.Stopped | None = None
        """See `Resumed`."""
        self.budget_spent = self.edit_refusal = ""
        self.criteria_edit: Criteria | None = None
        """Criteria by hand that have yet to be tested."""
        self.length = 0
        """How many events there are. A field whose name ends in `_at` is a position among them."""
        self.resumed_at = self.stopped_at = self._frozen_at = 0
        """Of the last `Resumed`, `Stopped` and `CriteriaFrozen`."""
        self._feature_events: list[tuple[int, ev.FeatureEvent]] = []
        self._views: dict[type[View], View] = {}
        self.episodes = episodes.Episodes()
        self.title, self.deleted = "", False
        self.forked: ev.Forked | None = None
        self.new_criteria: ev.CriteriaFrozen | None = None
        """Criteria that the person changed since the last iteration was proposed."""
        self.fresh_start = 0
        """How many iterations there were when the person last changed course. The budget counts from it."""
        self._chosen_parent: int | None = None
        self._training: set[str] = set()

    def apply(self, event: ev.Event, time: float) -> None:
        self.length += 1
        if isinstance(event, ev.Progressed):  # first, being nine tenths of a long log
            self._count_until(time)
            self._training.add(event.trial)
            self.trials[event.trial].progress(event)
        elif isinstance(event, steering.DirectionEvent):
            self._direct(event, time)
        elif isinstance(event, ev.FeatureEvent):
            with _VIEWS_LOCK:
                self._feature_events.append((self.length, event))
                for view in self._views.values():
                    view.apply(event, self.length)
        elif isinstance(event, episodes.EpisodeEvent):
            self.episodes.apply(event, len(self.iterations))
        else:
            self._pass_time(event, time)
            self._advance(event, time)

    def view(self, kind: type[SomeView]) -> SomeView:
        """What a feature's own events add up to. It is kept up to date from then on."""
        with _VIEWS_LOCK:
            if kind not in self._views:
                view = kind()
                for place, event in self._feature_events:
                    view.apply(event, place)
                self._views[kind] = view
            return cast(SomeView, self._views[kind])

    def _advance(self, event: ev.Event, time: float) -> None:
        match event:
            case ev.Started():
                self.request, self.first_budget, self.created = event.request, event.request.budget, time
            case ev.Forked():
                self.forked, self.created = event, time
                self.fresh_start = self._chosen_parent = event.iteration
            case ev.Resumed():
                self.request = self.request.model_copy(update=event.changes())
                self.status, self.reason, self.requested = "running", "", set()
                self.resumed_at, self.status_before = self.length, event.status_before
                self.budget_spent, self.criteria_edit, self.edit_refusal = "", None, ""
            case ev.Exhausted():
                self.budget_spent = event.reason
            case ev.EditRefused():
                self.criteria_edit, self.edit_refusal = None, event.reason
            case ev.Stopped():
                self.status, self.reason, self.stage = event.status, event.reason, ""
                self.stopped_at = self.length
                if any(iteration.overrule for iteration in self.iterations):  # one may have just come
                    self._follow_overrules()
            case ev.Activity():
                self.stage = event.text
            case ev.Notice():
                self.notices.append(event.text)
            case ev.ModelCalled():
                self.calls.append(event.call)
            case ev.CriteriaFrozen():
                self._freeze(event)
            case ev.CorrectionRefused():
                self.corrections[event.number - 1].refusal = event.reason
            case ev.Planned():
                self.plans = self.plans | {event.id: event}
            case ev.Proposed():
                trials = [
                    Trial(plan, event.iteration, event.candidates[plan.candidate]) for plan in event.trials
                ]
                self.iterations.append(Iteration(event, trials))
                self.trials = self.trials | {trial.plan.id: trial for trial in trials}
                self.new_criteria = self._chosen_parent = None
                if self.edited and self.edited.source == event.candidates[0].source:
                    self.edited, self.fresh_start = None, event.iteration - 1
                elif self.edited is self._untrained_edit:  # formats 1 to 3 did not come back to it
                    self.edited = None
            case ev.Trained():
                self.trials[event.trial].rungs |= {event.rung: event.reached}
            case ev.TrialFailed():
                self.trials[event.trial].failure = event
            case ev.Evaluated():
                # Replaced, not changed: other threads may be iterating over it.
                self.evaluations = self.evaluations | {event.id: Evaluation(event, self.version)}
            case ev.Scored():
                self.evaluations[event.evaluation].reports[event.version] = event.report
            case ev.Raced():
                self._end_race(event)
            case ev.Replayed():
                self.evaluations[event.evaluation].replayed = event
            case ev.Rendered():
                self.evaluations[event.evaluation].rendered = event
            case ev.Watched():
                self.evaluations[event.evaluation].watched.append(event)
            case ev.Diagnosed():
                self.evaluations[event.evaluation].diagnoses.append(event)
            case ev.Decided():
                iteration = self.iterations[event.iteration - 1]
                iteration.decided, iteration.last_judged_at = self._with_claims(event), self.length
                iteration.first_judged_at, iteration.outdated = (
                    iteration.first_judged_at or self.length,
                    False,
                )

    def _direct(self, event: steering.DirectionEvent, time: float) -> None:
        match event:
            case steering.Requested():
                self.requested = self.requested | {event.action}
            case steering.Steered():
                self.corrections.append(steering.Correction(len(self.corrections) + 1, event.text, time))
            case steering.RewardEdited():
                self.edited = event
            case steering.CriteriaEdited():
                self.criteria_edit = event.criteria
            case steering.Overruled():
                self.iterations[event.iteration - 1].overrule = event
                self._follow_overrules()
            case steering.PauseSet():
                self.request = self.request.model_copy(update={"pause": event.on})
            case steering.Renamed():
                self.title = event.title
            case steering.Deleted():
                self.deleted = event.deleted

    def _follow_overrules(self) -> None:
        if self.status == "passed" and not self.passed:
            self.status, self.reason = "not_passed", "Its pass was overruled."
            self.fresh_start = len(self.iterations)
        elif self.status == "not_passed" and self.passed:
            self.status, self.reason = "passed", ""

    def _end_race(self, event: ev.Raced) -> None:
        iteration = self.iterations[event.iteration - 1]
        iteration.raced, reward = event, iteration.proposed.candidates[0]
        trained = event.finalist or any(trial.failure for trial in iteration.trials)
        if reward.edit == "by_hand" and reward.source and reward.dry_run and not (trained or self.edited):
            self.edited = self._untrained_edit = steering.RewardEdited(
                source=reward.source, dry_run=reward.dry_run
            )

    def _freeze(self, event: ev.CriteriaFrozen) -> None:
        edited = self.criteria if event.by_hand and self.versions else event.unedited
        by_person = event.by_person or (not self.versions and self.request.criteria is not None)
        as_written = event.criteria.open_ended()
        criteria = restated(as_written, by_person, edited)
        self.versions.append(event := event.model_copy(update={"criteria": criteria}))
        self._frozen_at, self.criteria_edit = self.length, None
        for iteration in self.iterations:
            iteration.outdated = True
        if event.by_person:
            self.new_criteria, self.fresh_start = event, len(self.iterations)
            self._chosen_parent = event.iteration
        if understood := event.correction:
            correction = self.corrections[understood.number - 1]
            correction.understanding, correction.version = understood, event.version
            for number, names in understood.enforced_by.items():
                self.corrections[number - 1].criteria = names
            for number in understood.overrides:
                self.corrections[number - 1].overridden_by = understood.number
        for correction in self.corrections:
            if not event.by_hand:
                correction.take_demands(edited or criteria)
            if edited:
                correction.check_demands(criteria)
            if edited and event.by_hand and correction.waiting:
                correction.later_edits.append((edited, as_written))

    def _with_claims(self, decided: ev.Decided) -> ev.Decided:
        """Verdicts of store formats 1 to 3 quote sentences as they were typed, true or not."""
        if not decided.verdict:
            return decided
        said = {c.name: c.sentence for c in self.versions[decided.version - 1].criteria.criteria}
        findings = [f.model_copy(update={"sentence": said[f.name]}) for f in decided.verdict.findings]
        return decided.model_copy(
            update={"verdict": decided.verdict.model_copy(update={"findings": findings})}
        )

    def _pass_time(self, event: ev.Event, time: float) -> None:
        if isinstance(event, ev.Started | ev.Resumed | ev.Forked):
            self._training, self._last_time = set(), time
        self._count_until(time)
        if isinstance(event, ev.Trained | ev.TrialFailed):
            self._training.discard(event.trial)

    def _count_until(self, time: float) -> None:
        """The seconds in which a controller ran, and those in which any trial trained."""
        self.running_seconds += time - self._last_time
        self.train_seconds += (time - self._last_time) * bool(self._training)
        self._last_time = time

    @property
    def version(self) -> int:
        """Of the criteria, from 1. It is 0 until they are frozen, and in a `train` session."""
        return len(self.versions)

    @property
    def criteria(self) -> Criteria:
        return self.versions[-1].criteria

    @property
    def changed_criteria(self) -> bool:
        """Since the session last stopped."""
        return self._frozen_at > max(self.stopped_at, self.resumed_at if self.status_before else 0)

    @property
    def unscored(self) -> list[Evaluation]:
        """The stored rollouts that the present criteria can score, and have not. Doing nothing is one."""
        idle = self.null("do-nothing") if self.version else None
        scored = [e for e in self.evaluations.values() if e.reports or e is idle]
        return [e for e in scored if self.version not in e.reports and self.long_enough(e)]

    @property
    def wish(self) -> str:
        """The intent, with its corrections."""
        understood = [correction for correction in self.corrections if correction.understanding]
        said = [f"- {c.text}" + " (since replaced)" * (not c.standing) for c in understood]
        heading = ["Corrected since, a later line going over an earlier one:"] * bool(said)
        return "\n".join([self.request.intent, *heading, *said]).strip()

    @property
    def has_new_direction(self) -> bool:
        """A correction or a reward by hand waits to be taken up."""
        return self.edited is not None or any(correction.waiting for correction in self.corrections)

    @property
    def best_iteration(self) -> Iteration | None:
        """Of equals, the earliest."""
        decided = [it for it in self.iterations if it.decided and it.decided.evaluation]
        return max(decided, key=lambda iteration: iteration.rank, default=None)

    @property
    def best(self) -> ev.Decided | None:
        """The best result so far."""
        return best.decided if (best := self.best_iteration) else None

    @property
    def parent(self) -> ev.Decided | None:
        """What the next iteration starts from: what was just corrected or forked, else the best."""
        chosen = self.iterations[self._chosen_parent - 1].decided if self._chosen_parent else None
        return chosen if chosen and chosen.evaluation else self.best

    @property
    def passed(self) -> bool:
        best = self.best_iteration
        return bool(best and best.verdict and best.verdict.passed)

    @property
    def awaits_video(self) -> str | None:
        """Why the video judge gave no report on the best policy, if it lacks only that to pass."""
        best = self.best_iteration
        return best.verdict.awaits_video if best and best.verdict else None

    @property
    def attempts(self) -> int:
        """How many times a policy has been put on new episodes for a verdict."""
        return max((evaluation.made.attempt for evaluation in self.evaluations.values()), default=0)

    def attempt_of(self, evaluation: Evaluation) -> int:
        """0 once the criteria have changed, since whoever changed them may have seen these episodes."""
        return evaluation.made.attempt if evaluation.version == self.version else 0

    def batches(self, evaluation: Evaluation) -> list[Evaluation]:
        """The episodes of a verdict: this evaluation's, then any that were added to settle it."""
        attempt = self.attempt_of(evaluation)
        return [e for e in self.evaluations.values() if attempt and e.made.attempt == attempt] or [evaluation]

    def require_not_deleted(self) -> None:
        if self.deleted:
            raise InputError("This session is deleted. Restore it first: `p2p restore ID`.")

    @property
    def out_of_iterations(self) -> bool:
        return len(self.iterations) - self.fresh_start >= self.request.budget.iterations

    @property
    def stalled(self) -> bool:
        """The last iteration brought no clear gain over those before it."""
        verdicts = [it.decided.verdict if it.decided else None for it in self.iterations]
        return len(verdicts) - self.fresh_start > 1 and not is_clear_gain(verdicts[-1], verdicts[:-1])

    @property
    def env_steps(self) -> int:
        """Of planning, training, evaluation and triage."""
        trained = sum(trial.reached.steps for trial in self.trials.values())
        trained += sum(plan.made.steps for plan in self.plans.values())
        trained += sum(event.simulated for _, event in self._feature_events)
        return trained + sum(evaluation.made.steps for evaluation in self.evaluations.values())

    @property
    def cost_usd(self) -> float:
        """Of the calls whose price is known."""
        return sum(call.cost_usd or 0.0 for call in self.calls)

    @property
    def examples(self) -> list[episodes.SavedEpisode]:
        """The saved episodes whose verdict holds. A pass lapses when the person's new criteria fail it."""

        def holds(episode: episodes.SavedEpisode) -> bool:
            if not (episode.review and episode.review.passed):
                return episode.passed is not None
            judged = episode.judged(self.version)
            changed = any(frozen.by_person for frozen in self.versions[episode.review.version :])
            return not changed or bool(judged and judged.passed)

        return list(filter(holds, self.episodes.kept))

    @property
    def misjudged(self) -> list[episodes.SavedEpisode]:
        """The examples on which the code judge and the person disagree."""
        return [e for e in self.examples if (judged := e.judged(self.version)) and judged.passed != e.passed]

    def trial_of(self, evaluation: str) -> Trial:
        trial = self.evaluations[evaluation].made.trial
        assert trial is not None
        return self.trials[trial]

    def rungs_of(self, trial: Trial) -> list[Evaluation]:
        """Its scored evaluations in order, without the confirming ones."""
        ids = (evaluation_id(trial.plan.id, rung) for rung in sorted(trial.rungs))
        return [self.evaluations[id] for id in ids if id in self.evaluations and self.evaluations[id].reports]

    def original(self, evaluation: Evaluation) -> Evaluation:
        """Itself, or the one that it repeats over a longer horizon or for changed criteria."""
        return self.evaluations[evaluation.id.partition(REPEATED)[0]]

    def repeats(self, evaluation: Evaluation) -> list[Evaluation]:
        """Its original, and every repeat of that."""
        return [
            other for other in self.evaluations.values() if self.original(other) is self.original(evaluation)
        ]

    def long_enough(self, evaluation: Evaluation, seconds: float | None = None) -> bool:
        """Whether its episodes last `seconds`, by default the criteria's, which a correction can raise."""
        recorded = evaluation.made.seconds or self.versions[0].criteria.seconds
        return recorded >= (seconds or self.criteria.seconds)

    def null(self, policy: str) -> Evaluation:
        """The do-nothing or random rollout over the criteria's horizon."""
        return self.evaluations[null_id(policy, self.criteria.seconds)]


def evaluation_id(trial: str, rung: int) -> str:
    return f"{trial}-rung{rung}"


def null_id(policy: str, seconds: float) -> str:
    return f"{policy}-{seconds:g}s"
