"""Dividing the seconds: all methods briefly, the best for longer, other settings, more seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Protocol

from bench.recommending.candidates import Candidate, Result, is_quicker, ranked
from bench.results.schema import clock_of
from bench.results.warnings import MIN_SEEDS
from bench.tuning.curves import choose
from bench.tuning.space import Point

MAX_SEEDS = 10
VALIDATIONS = 2  # at equal times, beside those of the stopping rule

_SCREENING_SHARE = 0.3
_SURVIVORS = 4
_SAMPLERS = 3  # at least, among them: a control often starts quickly and ends low
_CONTENDERS = 3  # the survivors whose settings are varied
_MAX_CHANGES = 6  # tried for each
# What the time of the later rounds is divided by, beside the survivors' longer runs.
_LATER_RUNS = _CONTENDERS + 2 * MIN_SEEDS
_LEAST_BUDGET_S = 0.2
_GUESSED_OVERHEAD_S = 0.7  # of a process and its validations, until one has been measured
_EVALUATION = 0.2  # seconds for each second of training
_LONGER = 1.3  # a budget that is less than this times the last is not worth a new run
_OVERRUN = 3  # times the wall time that a run should take, before it is ended
_SLACK = 1.1  # on the time kept for the seeds, or one slow run would cost a whole round
_TIE = 0.002


class Runner(Protocol):
    def run(
        self, method: str, changes: Point, seed: int, budget: float, limit: float
    ) -> Result | None:
        """Ended after `limit` seconds, compilation apart, or at the deadline.

        None if the method refuses the settings.
        """

    def changes(self, method: str) -> Sequence[Point]:
        """Steps away from the method's defaults, the most promising first."""


@dataclass
class Rounds:
    """`left` gives the seconds to the deadline, and `most_budget` is the user's own `budget`."""

    candidates: Sequence[Candidate]
    runner: Runner
    left: Callable[[], float]
    report: Callable[[str, Result], None]
    most_budget: float = math.inf
    _budget: float = field(default=0.0, init=False)  # of the current round, on the training clock
    _slot: float = field(default=0.0, init=False)  # the wall time of a run with that budget

    def run(self) -> None:
        self._screen()
        if ranked(self.candidates):
            self._lengthen()
            self._vary()
            self._confirm()

    def _screen(self) -> None:
        """All get one budget. It is set anew only while no method has a score."""
        waiting = list(self.candidates)
        while waiting and self.left() > 0:
            costs = [candidate.best_run.cost for candidate in ranked(self.candidates)]
            if costs:
                limit = _OVERRUN * max(self._slot, median(costs))
            else:
                share = min(_SCREENING_SHARE / len(waiting), 1 / (len(waiting) + _LATER_RUNS))
                self._set_budget(share * self.left(), _GUESSED_OVERHEAD_S)
                # Nothing is known yet of what one validation costs on this graph.
                rivals = sum(candidate.eligible for candidate in waiting)
                limit = self.left() / min(max(rivals, 1), _OVERRUN)
            candidate = waiting.pop(0)
            candidate.first = self._run("screening", candidate, {}, 0, limit)
            if candidate.first and candidate.first.has_failed:
                candidate.failure = candidate.first

    def _survivors(self) -> list[Candidate]:
        """The leader, the most promising, enough samplers, and one with a loader."""
        leader, *others = ranked(self.candidates)
        others.sort(key=lambda candidate: -_expected_score(candidate.best_run))
        kept = [leader, *others][:_SURVIVORS]
        samplers = [candidate for candidate in (leader, *others) if not candidate.is_control]
        loaders = [candidate for candidate in (leader, *others) if candidate.has_loader]
        return list(dict.fromkeys(kept + samplers[:_SAMPLERS] + loaders[:1]))

    def _lengthen(self) -> None:
        survivors, earlier = self._survivors(), self._budget
        unfinished = [candidate for candidate in survivors if not candidate.best_run.is_complete]
        overhead = fmean(_overhead(candidate.best_run) for candidate in survivors)
        self._set_budget(self.left() / (len(unfinished) + _LATER_RUNS), overhead)
        if self._budget < _LONGER * earlier:
            self._budget, self._slot = earlier, overhead + earlier * (1 + _EVALUATION)
            return
        for candidate in unfinished:
            result = self._run("longer", candidate, {}, 0, self._limit(candidate))
            if result and result.has_failed:
                candidate.failure = result
            elif result and result.has_score and _got_further(result, candidate.best_run):
                candidate.first = result

    def _vary(self) -> None:
        """One step at a time from each contender's best settings, with what the seeds can spare."""
        contenders = [s for s in ranked(self.candidates) if self._is_current(s)][:_CONTENDERS]
        steps: dict[str, Sequence[Point]] = {}
        for turn in range(_MAX_CHANGES):
            for candidate in contenders:
                kept = _SLACK * MIN_SEEDS * sum(map(self._cost, ranked(self.candidates)[:2]))
                spare = self.left() - kept
                if spare < self._cost(candidate):
                    return
                if candidate.method not in steps:
                    steps[candidate.method] = self.runner.changes(candidate.method)
                if turn < len(steps[candidate.method]):
                    self._try(candidate, steps[candidate.method][turn], spare)

    def _try(self, candidate: Candidate, step: Point, spare: float) -> None:
        best = candidate.best_run
        if step.keys() & best.changes.keys():  # the opposite step has helped already
            return
        limit = min(spare + self._slot, self._limit(candidate))
        result = self._run("settings", candidate, best.changes | step, 0, limit)
        if result and result.status == "ok" and choose([best.curve, result.curve], _TIE) == 1:
            candidate.first = result

    def _finalists(self) -> list[Candidate]:
        """The best two, and as time allows the best of the quicker and of those with a loader."""
        order = ranked(self.candidates)
        quicker = [candidate for candidate in order[1:] if is_quicker(candidate, order[0])]
        loaders = [candidate for candidate in order if candidate.has_loader]
        finalists = list(dict.fromkeys(order[:2] + quicker[:1] + loaders[:1]))
        while len(finalists) > 2 and MIN_SEEDS * sum(map(self._cost, finalists)) > self.left():
            finalists.pop()
        return finalists

    def _confirm(self) -> None:
        """A seed counts only if every finalist has run it, so that they can be paired."""
        finalists = self._finalists()
        for seed in range(1, 1 + (MAX_SEEDS if len(finalists) > 1 else MIN_SEEDS)):
            if not finalists or sum(map(self._cost, finalists)) > self.left():
                return
            results = []
            for candidate in finalists:
                changes = candidate.best_run.changes
                result = self._run("seeds", candidate, changes, seed, self._limit(candidate))
                if result is None or result.status == "timeout":
                    return
                if result.has_failed:
                    candidate.failure = result
                else:
                    results.append(result)
            finalists = [candidate for candidate in finalists if candidate.failure is None]
            for candidate, result in zip(finalists, results, strict=True):
                candidate.further.append(result)

    def _set_budget(self, slot: float, overhead: float) -> None:
        budget = max(_LEAST_BUDGET_S, (slot - overhead) / (1 + _EVALUATION))
        self._budget = min(float(f"{budget:.3g}"), self.most_budget)
        self._slot = overhead + self._budget * (1 + _EVALUATION)

    def _is_current(self, candidate: Candidate) -> bool:
        return candidate.best_run.is_complete or candidate.best_run.budget >= self._budget

    def _cost(self, candidate: Candidate) -> float:
        cost = fmean(result.cost for result in candidate.results)
        return cost if candidate.further or self._is_current(candidate) else max(cost, self._slot)

    def _limit(self, candidate: Candidate) -> float:
        return _OVERRUN * max(self._slot, self._cost(candidate))

    def _run(
        self, stage: str, candidate: Candidate, changes: Point, seed: int, limit: float
    ) -> Result | None:
        if self.left() <= 0:
            return None
        result = self.runner.run(candidate.method, changes, seed, self._budget, limit)
        if result is not None:
            self.report(stage, result)
        return result


def _expected_score(result: Result) -> float:
    return result.curve.score if result.is_complete else result.curve.projected_score


def _got_further(result: Result, earlier: Result) -> bool:
    return result.status == "ok" or result.curve.score > earlier.curve.score


def _overhead(result: Result) -> float:
    """The wall time of its process and of the validations that even the shortest run has."""
    count, last = len(result.record.epochs), result.record.epochs[-1]
    idle = result.cost - last[clock_of(last)] - last["eval_s"]
    return max(idle, 0.0) + VALIDATIONS * last["eval_s"] / count
