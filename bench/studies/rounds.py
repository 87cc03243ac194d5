"""The rounds of `recommend`'s race, and how its seconds are divided among them.

All methods run briefly, the best run for longer, their settings are varied, and the finalists run
on new seeds.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median

from bench.errors import describe
from bench.results.schema import clock_of
from bench.results.warnings import IMPROVING, MIN_SEEDS, run_warnings
from bench.runs.progress import say
from bench.runs.spec import Record
from bench.studies.curves import Curve, choose
from bench.studies.search import Point, Runs, Search, Trial, confirm

MAX_SEEDS = 10  # new seeds for each finalist
NEAR = 0.005  # a method's time is the time to come this near its best score
QUICKER = 0.8  # a quicker method takes under this share of the time; a smaller saving is noise
MAX_SCORE_LOSS = 0.05  # how far below the winner a method may score and be offered as quicker

_SCREENING_SHARE = 0.3  # of the time, for the first round
_SURVIVORS = 4  # candidates that go on after screening, by their score
_SAMPLERS = 3  # the best samplers go on too, as a control often starts quickly and ends low
_CONTENDERS = 3  # survivors whose settings are varied
_MAX_CHANGES = 6  # changes of settings that are tried for each contender
# The runs that a budget must leave time for: a change for each contender, and two finalists' seeds.
_LATER_RUNS = _CONTENDERS + 2 * MIN_SEEDS
_MIN_BUDGET_S = 0.2
_GUESSED_OVERHEAD_S = 0.7  # of a process and its validations, until one has been measured
_EVALUATION = 0.2  # seconds of validation for each second of training
_VALIDATIONS = 4  # even a short run has this many
_LONGER = 1.3  # a budget that is less than this times the last is not worth a new run
_OVERRUN = 3  # a run is ended after this many times the wall time that it should take
_SLACK = 1.1  # a margin on the time kept for the seeds, or one slow run would cost a whole round
_TIE = 0.002  # of two settings whose scores are this close, the quicker is kept


@dataclass(eq=False)
class Candidate:
    """A method in the race, and its best trial so far.

    One that is not `eligible` runs for comparison only, and cannot win.
    """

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
        return bool(self.best.search_runs.curves)

    @property
    def first_record(self) -> Record:
        """The best trial's run on seed 0."""
        return self.best.search_runs.records[0]

    @property
    def records(self) -> list[Record]:
        """The runs that it is judged on."""
        return self.best.deciding_runs.records

    @property
    def score(self) -> float:
        return self.best.deciding_runs.curve.score

    @property
    def expected_score(self) -> float:
        """Its score, or if its run was cut short, the score to expect after as much time again."""
        if self.first_record.is_complete:
            return self.score
        return self.best.search_runs.curve.projected_score

    @property
    def seconds(self) -> float:
        """The training time that it takes to come within `NEAR` of its score."""
        return self.best.deciding_runs.curve.time_to(self.score - NEAR)

    @property
    def is_improving(self) -> bool:
        """Whether at least half of its runs were cut off, or stopped while still improving."""
        cut = (not r.finished or IMPROVING in run_warnings(r.run["warnings"]) for r in self.records)
        return 2 * sum(cut) >= len(self.records)


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The candidates that can win, best first.

    Finalists come before the others, whose single seed is too little to judge by.
    """
    scored = [each for each in candidates if each.eligible and each.has_score and not each.failure]
    return sorted(
        scored, key=lambda c: (not c.best.confirm_runs.records, -round(c.score, 9), c.seconds)
    )


def paired(first: Candidate, second: Candidate) -> tuple[Runs, Runs]:
    """The two candidates' runs on the same seeds: the deciding ones if they match, else seed 0."""
    if len(first.best.confirm_runs.records) == len(second.best.confirm_runs.records):
        return first.best.deciding_runs, second.best.deciding_runs
    return first.best.search_runs, second.best.search_runs


def paired_curves(first: Candidate, second: Candidate) -> tuple[Curve, Curve]:
    ours, theirs = paired(first, second)
    return ours.curve, theirs.curve


def is_quicker(other: Candidate, winner: Candidate) -> bool:
    """Whether `other` scores nearly as well as `winner`, and is clearly quicker.

    Both are timed to the lower of their scores, so a method that merely stalls early does not
    count.
    """
    ours, theirs = paired_curves(winner, other)
    level = min(theirs.score, ours.score) - NEAR
    is_near = theirs.score >= ours.score - MAX_SCORE_LOSS
    return is_near and theirs.time_to(level) < QUICKER * ours.time_to(level)


@dataclass
class Rounds:
    """Runs the race, and leaves each candidate's outcome in its `best` or its `failure`.

    `seconds_left` gives the time to the deadline, and `report` is told of each run. `max_budget` is
    the user's `budget` setting, which no run exceeds.
    """

    candidates: Sequence[Candidate]
    seconds_left: Callable[[], float]
    report: Callable[[str, Point, Record], None]
    max_budget: float = math.inf
    _budget: float = field(default=0.0, init=False)  # of the current round, on the training clock
    _slot: float = field(default=0.0, init=False)  # the wall time of a run with that budget

    def run(self) -> None:
        self._screen()
        if ranked(self.candidates):
            self._lengthen()
            self._vary()
            self._confirm()

    def _screen(self) -> None:
        """Run every method with its defaults on seed 0, all with one budget.

        Until some method has a score, the budget is worked out again before each run.
        """
        waiting = list(self.candidates)
        while waiting and self.seconds_left() > 0:
            costs = [_cost(candidate.first_record) for candidate in ranked(self.candidates)]
            if costs:
                limit = _OVERRUN * max(self._slot, median(costs))
            else:
                share = min(_SCREENING_SHARE / len(waiting), 1 / (len(waiting) + _LATER_RUNS))
                self._set_budget(share * self.seconds_left(), _GUESSED_OVERHEAD_S)
                # The limit is generous, as the cost of a validation on this graph is not known yet.
                rivals = sum(candidate.eligible for candidate in waiting)
                limit = self.seconds_left() / min(max(rivals, 1), _OVERRUN)
            candidate = waiting.pop(0)
            candidate.best = self._try("screening", candidate, {}, limit) or candidate.best

    def _survivors(self) -> list[Candidate]:
        """The candidates that go on after screening.

        They are the leader, the most promising others, the best samplers, and the best with a
        loader.
        """
        leader, *others = ranked(self.candidates)
        others.sort(key=lambda candidate: -candidate.expected_score)
        kept = [leader, *others][:_SURVIVORS]
        samplers = [candidate for candidate in (leader, *others) if not candidate.is_control]
        loaders = [candidate for candidate in (leader, *others) if candidate.has_loader]
        return list(dict.fromkeys(kept + samplers[:_SAMPLERS] + loaders[:1]))

    def _lengthen(self) -> None:
        """Rerun the survivors that were cut short, if the time allows a clearly larger budget."""
        survivors, earlier = self._survivors(), self._budget
        unfinished = [each for each in survivors if not each.first_record.is_complete]
        overhead = fmean(_overhead(candidate.first_record) for candidate in survivors)
        self._set_budget(self.seconds_left() / (len(unfinished) + _LATER_RUNS), overhead)
        if self._budget < _LONGER * earlier:
            self._budget, self._slot = earlier, overhead + earlier * (1 + _EVALUATION)
            return
        for candidate in unfinished:
            trial = self._try("longer", candidate, {}, self._limit(candidate))
            if trial is None:
                continue
            if trial.search_runs.status == "ok" or (trial.search_runs.score or 0) > candidate.score:
                candidate.best = trial

    def _vary(self) -> None:
        """Change the best candidates' settings one at a time, and keep each change that helps.

        It spends only the time that the finalists' seeds do not need.
        """
        contenders = list(filter(self._is_current, ranked(self.candidates)))[:_CONTENDERS]
        steps: dict[Candidate, list[Point]] = {}
        for turn in range(_MAX_CHANGES):
            for candidate in contenders:
                reserved = _SLACK * MIN_SEEDS * sum(map(self._cost, ranked(self.candidates)[:2]))
                spare, best = self.seconds_left() - reserved, candidate.best
                if spare < self._cost(candidate):
                    return
                if candidate not in steps:
                    steps[candidate] = _steps(candidate.search)
                for step in steps[candidate][turn : turn + 1]:
                    if step.keys() & best.point.keys():  # the opposite step has helped already
                        continue
                    limit = min(spare + self._slot, self._limit(candidate))
                    trial = self._try("settings", candidate, best.point | step, limit)
                    if trial and trial.search_runs.status == "ok":
                        curves = [best.search_runs.curve, trial.search_runs.curve]
                        if choose(curves, _TIE) == 1:
                            candidate.best = trial

    def _finalists(self) -> list[Candidate]:
        """The best two and, if time allows, the best quicker one and the best with a loader."""
        order = ranked(self.candidates)
        quicker = [candidate for candidate in order[1:] if is_quicker(candidate, order[0])]
        loaders = [candidate for candidate in order if candidate.has_loader]
        finalists = list(dict.fromkeys(order[:2] + quicker[:1] + loaders[:1]))
        while (
            len(finalists) > 2 and MIN_SEEDS * sum(map(self._cost, finalists)) > self.seconds_left()
        ):
            finalists.pop()
        return finalists

    def _confirm(self) -> None:
        """Run the finalists on new seeds while the time lasts."""
        owners = {candidate.best: candidate for candidate in self._finalists()}

        def run(trial: Trial, seed: int) -> Record | None:
            record = self._run("seeds", owners[trial], trial, seed, self._limit(owners[trial]))
            return record if record and record.run["status"] != "timeout" else None

        def has_time(trials: list[Trial]) -> bool:
            return sum(self._cost(owners[trial]) for trial in trials) <= self.seconds_left()

        seeds = range(1, 1 + (MAX_SEEDS if len(owners) > 1 else MIN_SEEDS))
        confirm(list(owners), seeds, run, has_time)

    def _set_budget(self, slot: float, overhead: float) -> None:
        """Set the training budget so that a run with this overhead takes `slot` of wall time."""
        budget = max(_MIN_BUDGET_S, (slot - overhead) / (1 + _EVALUATION))
        self._budget = min(float(f"{budget:.3g}"), self.max_budget)
        self._slot = overhead + self._budget * (1 + _EVALUATION)

    def _is_current(self, candidate: Candidate) -> bool:
        """Whether its run on seed 0 had the current budget, or ended without needing it."""
        record = candidate.first_record
        return record.is_complete or record.run["allowed_s"] >= self._budget

    def _cost(self, candidate: Candidate) -> float:
        """The wall time to expect of the candidate's next run."""
        cost = fmean(map(_cost, candidate.records))
        is_known = candidate.best.confirm_runs.records or self._is_current(candidate)
        return cost if is_known else max(cost, self._slot)

    def _limit(self, candidate: Candidate) -> float:
        """The wall time after which the candidate's next run is ended."""
        return _OVERRUN * max(self._slot, self._cost(candidate))

    def _try(self, stage: str, candidate: Candidate, point: Point, limit: float) -> Trial | None:
        """Run a new trial on seed 0. None if the method refuses the point, or the time is up."""
        trial = candidate.search.add(point) if self.seconds_left() > 0 else None
        record = trial and self._run(stage, candidate, trial, 0, limit)
        return replace(trial, search_runs=Runs([record])) if trial and record else None

    def _run(
        self, stage: str, candidate: Candidate, trial: Trial, seed: int, limit: float
    ) -> Record | None:
        """Run and report one seed. A failure puts the method out, unless it was trying a change."""
        if record := candidate.search.run(trial.specs[seed], self._budget, limit):
            self.report(stage, trial.point, record)
            if stage != "settings" and record.run["status"] not in ("ok", "timeout"):
                candidate.failure = record
        return record


def _steps(search: Search) -> list[Point]:
    """The changes of settings to try, or none if the method's `search_space` raises an error."""
    try:
        return search.steps()
    except Exception as error:  # a fault in a plug-in's hook must not end the race
        say(f"note: {search.method} keeps its defaults: its search_space gave {describe(error)}")
        return []


def _cost(record: Record) -> float:
    """The wall time of repeating a run, now that its kernels are compiled."""
    return record.wall_s - record.compiling_s


def _overhead(record: Record) -> float:
    """A run's fixed wall time: its process, and the validations that even the shortest run has."""
    count, last = len(record.epochs), record.epochs[-1]
    idle = _cost(record) - last[clock_of(last)] - last["eval_s"]
    return max(idle, 0.0) + min(count, _VALIDATIONS) * last["eval_s"] / count
