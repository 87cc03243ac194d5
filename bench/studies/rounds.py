"""Dividing the seconds: all methods briefly, the best for longer, other settings, more seeds."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median

from bench.errors import describe
from bench.results.schema import clock_of
from bench.results.warnings import IMPROVING, MIN_SEEDS, own_warnings
from bench.runs.progress import say
from bench.runs.spec import Record
from bench.studies.curves import Curve, choose
from bench.studies.search import Point, Runs, Search, Trial, confirm

MAX_SEEDS = 10
NEAR = 0.005  # a method's time is the time to come this near its best score
QUICKER = 0.8  # a smaller saving is within the noise of a clock
MOST_COST = 0.05  # in score, of a method that is offered for being quicker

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
_VALIDATIONS = 4  # that even a short run has
_LONGER = 1.3  # a budget that is less than this times the last is not worth a new run
_OVERRUN = 3  # times the wall time that a run should take, before it is ended
_SLACK = 1.1  # on the time kept for the seeds, or one slow run would cost a whole round
_TIE = 0.002


@dataclass(eq=False)
class Candidate:
    """A method and its best trial so far. One that is not `eligible` is only for comparison."""

    search: Search
    has_loader: bool = False
    eligible: bool = True
    is_control: bool = False
    best: Trial = field(default_factory=lambda: Trial(0, {}, []))
    failure: Record | None = None

    @property
    def method(self) -> str:
        return self.search.method

    @property
    def has_score(self) -> bool:
        return bool(self.best.first.curves)

    @property
    def first(self) -> Record:
        """Its run on seed 0."""
        return self.best.first.records[0]

    @property
    def records(self) -> list[Record]:
        """The runs that it is judged on."""
        return self.best.deciding.records

    @property
    def score(self) -> float:
        return self.best.deciding.curve.score

    @property
    def expected_score(self) -> float:
        return self.score if self.first.is_complete else self.best.first.curve.projected_score

    @property
    def seconds(self) -> float:
        return self.best.deciding.curve.time_to(self.score - NEAR)

    @property
    def is_improving(self) -> bool:
        cut = (not r.finished or IMPROVING in own_warnings(r.run["warnings"]) for r in self.records)
        return 2 * sum(cut) >= len(self.records)


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those that can win, best first. Finalists lead, as the others' one seed decides nothing."""
    able = [each for each in candidates if each.eligible and each.has_score and not each.failure]
    return sorted(able, key=lambda s: (not s.best.further.records, -round(s.score, 9), s.seconds))


def paired(first: Candidate, second: Candidate) -> tuple[Runs, Runs]:
    """Their runs on the same seeds."""
    if len(first.best.further.records) == len(second.best.further.records):
        return first.best.deciding, second.best.deciding
    return first.best.first, second.best.first


def paired_curves(first: Candidate, second: Candidate) -> tuple[Curve, Curve]:
    ours, theirs = paired(first, second)
    return ours.curve, theirs.curve


def is_quicker(other: Candidate, winner: Candidate) -> bool:
    """Whether it reaches its own score sooner. One that only stalls early saves nothing."""
    ours, theirs = paired_curves(winner, other)
    level = min(theirs.score, ours.score) - NEAR
    is_near = theirs.score >= ours.score - MOST_COST
    return is_near and theirs.time_to(level) < QUICKER * ours.time_to(level)


@dataclass
class Rounds:
    """`left` gives the seconds to the deadline, and `most_budget` is the user's own `budget`."""

    candidates: Sequence[Candidate]
    left: Callable[[], float]
    report: Callable[[str, Point, Record], None]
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
            costs = [_cost(candidate.first) for candidate in ranked(self.candidates)]
            if costs:
                limit = _OVERRUN * max(self._slot, median(costs))
            else:
                share = min(_SCREENING_SHARE / len(waiting), 1 / (len(waiting) + _LATER_RUNS))
                self._set_budget(share * self.left(), _GUESSED_OVERHEAD_S)
                # Nothing is known yet of what one validation costs on this graph.
                rivals = sum(candidate.eligible for candidate in waiting)
                limit = self.left() / min(max(rivals, 1), _OVERRUN)
            candidate = waiting.pop(0)
            candidate.best = self._try("screening", candidate, {}, limit) or candidate.best

    def _survivors(self) -> list[Candidate]:
        """The leader, the most promising, enough samplers, and one with a loader."""
        leader, *others = ranked(self.candidates)
        others.sort(key=lambda candidate: -candidate.expected_score)
        kept = [leader, *others][:_SURVIVORS]
        samplers = [candidate for candidate in (leader, *others) if not candidate.is_control]
        loaders = [candidate for candidate in (leader, *others) if candidate.has_loader]
        return list(dict.fromkeys(kept + samplers[:_SAMPLERS] + loaders[:1]))

    def _lengthen(self) -> None:
        survivors, earlier = self._survivors(), self._budget
        unfinished = [candidate for candidate in survivors if not candidate.first.is_complete]
        overhead = fmean(_overhead(candidate.first) for candidate in survivors)
        self._set_budget(self.left() / (len(unfinished) + _LATER_RUNS), overhead)
        if self._budget < _LONGER * earlier:
            self._budget, self._slot = earlier, overhead + earlier * (1 + _EVALUATION)
            return
        for candidate in unfinished:
            trial = self._try("longer", candidate, {}, self._limit(candidate))
            if trial and (trial.first.status == "ok" or (trial.first.score or 0) > candidate.score):
                candidate.best = trial

    def _vary(self) -> None:
        """One step at a time from each contender's best settings, with what the seeds can spare."""
        contenders = [s for s in ranked(self.candidates) if self._is_current(s)][:_CONTENDERS]
        steps: dict[Candidate, list[Point]] = {}
        for turn in range(_MAX_CHANGES):
            for candidate in contenders:
                kept = _SLACK * MIN_SEEDS * sum(map(self._cost, ranked(self.candidates)[:2]))
                spare, best = self.left() - kept, candidate.best
                if spare < self._cost(candidate):
                    return
                if candidate not in steps:
                    steps[candidate] = _steps(candidate.search)
                for step in steps[candidate][turn : turn + 1]:
                    if step.keys() & best.point.keys():  # the opposite step has helped already
                        continue
                    limit = min(spare + self._slot, self._limit(candidate))
                    trial = self._try("settings", candidate, best.point | step, limit)
                    if trial and trial.first.status == "ok":
                        curves = [best.first.curve, trial.first.curve]
                        candidate.best = (best, trial)[choose(curves, _TIE)]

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
        owners = {candidate.best: candidate for candidate in self._finalists()}

        def run(trial: Trial, seed: int) -> Record | None:
            record = self._run("seeds", owners[trial], trial, seed, self._limit(owners[trial]))
            return record if record and record.run["status"] != "timeout" else None

        def has_time(trials: list[Trial]) -> bool:
            return sum(self._cost(owners[trial]) for trial in trials) <= self.left()

        seeds = range(1, 1 + (MAX_SEEDS if len(owners) > 1 else MIN_SEEDS))
        confirm(list(owners), seeds, run, has_time)

    def _set_budget(self, slot: float, overhead: float) -> None:
        budget = max(_LEAST_BUDGET_S, (slot - overhead) / (1 + _EVALUATION))
        self._budget = min(float(f"{budget:.3g}"), self.most_budget)
        self._slot = overhead + self._budget * (1 + _EVALUATION)

    def _is_current(self, candidate: Candidate) -> bool:
        return candidate.first.is_complete or candidate.first.run["allowed_s"] >= self._budget

    def _cost(self, candidate: Candidate) -> float:
        cost = fmean(map(_cost, candidate.records))
        is_known = candidate.best.further.records or self._is_current(candidate)
        return cost if is_known else max(cost, self._slot)

    def _limit(self, candidate: Candidate) -> float:
        return _OVERRUN * max(self._slot, self._cost(candidate))

    def _try(self, stage: str, candidate: Candidate, point: Point, limit: float) -> Trial | None:
        """A trial on seed 0. None if the method refuses the point, or the time is up."""
        trial = candidate.search.add(point) if self.left() > 0 else None
        record = trial and self._run(stage, candidate, trial, 0, limit)
        return replace(trial, first=Runs([record])) if trial and record else None

    def _run(
        self, stage: str, candidate: Candidate, trial: Trial, seed: int, limit: float
    ) -> Record | None:
        if record := candidate.search.run(trial.specs[seed], self._budget, limit):
            self.report(stage, trial.point, record)
            if stage != "settings" and record.run["status"] not in ("ok", "timeout"):
                candidate.failure = record
        return record


def _steps(search: Search) -> list[Point]:
    try:
        return search.steps()
    except Exception as error:  # a plug-in's hook, which must not end the race
        say(f"note: {search.method} keeps its defaults: its search_space gave {describe(error)}")
        return []


def _cost(record: Record) -> float:
    """The wall time of doing it again."""
    return record.wall_s - record.compiling_s


def _overhead(record: Record) -> float:
    """The wall time of its process and of the validations that even the shortest run has."""
    count, last = len(record.epochs), record.epochs[-1]
    idle = _cost(record) - last[clock_of(last)] - last["eval_s"]
    return max(idle, 0.0) + min(count, _VALIDATIONS) * last["eval_s"] / count
