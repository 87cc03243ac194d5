"""Dividing a command's time: what each run will cost, and how many seconds it is given.

A round is one seed of every method of a cell, and all its runs get the same seconds of training.
These are worked out when the round starts, so it gains the time that earlier rounds did not use, as
when their runs converged.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from bench.data.cache import open_dataset
from bench.errors import BadInput
from bench.results.schema import clock_of
from bench.results.warnings import GRAPH_FREE
from bench.runs.execute import Executor, Job
from bench.runs.plan import Plan
from bench.runs.progress import duration
from bench.runs.request import Request
from bench.runs.spec import Placement, Record, Row, RunSpec, goal_of, panel_of, series_of
from bench.runs.store import Store

# Without --minutes, the default stopping rule is cut off after this many seconds of training.
LONGEST_S = 600.0
# A reference trains for a part of a ranked run's seconds, so that slower methods reach its score.
_REFERENCE_PART, _LONGEST_REFERENCE_S = 1 / 3, 60.0
_FAN_OUT = 25  # a typical sampler's; above this mean degree, the exact model gets more seconds
_REFERENCE_SHARE = 0.07  # of the minutes, for the training of all references together
_USABLE_SHARE = 0.97  # the part of the time left that is shared out, as runs vary
_FIT_SHARE = 0.9  # a plan is refused if its shortest useful runs need more of the time left
_OVERRUN = 3  # a run that takes this many times its estimate is ended, to leave the others time
_TOLERANCE = 1.25  # seconds within this factor of each other count as the same
_EXIT_S = 2.0  # for Python's start-up, which precedes the first reading of the clock, and its exit
# Guesses that hold until a run has been measured.
_PROCESS_S = 1.0  # to start a run's process
_WORK_PER_S = {"cpu": 1.4e10, "cuda": 1e11}  # evaluation's speed on one core, and on a GPU
_VALIDATION_RATIO = 0.3  # seconds of validation for each second of training
# That ratio is doubled at first, until training has taken as long as this many evaluations.
_EARLY_EVALUATIONS = 15


class Searches(Protocol):
    """The tuning that decides a cell's settings."""

    def pending(self) -> tuple[list[RunSpec], float]:
        """A stand-in spec for each trial to come, and the seconds of searches limited by time."""

    def run(self, executor: Executor, seconds: float | None) -> Plan:
        """Tune with at most `seconds` for each trial, and plan the runs with what was chosen."""


@dataclass(eq=False)
class Cell:
    """A request, its runs, and the folder that they go to. A study has several."""

    request: Request
    plan: Plan
    store: Store
    searches: Searches | None = None  # until they have run
    rows: list[Row] = field(default_factory=list)


@dataclass(eq=False)
class Round:
    """One seed of every method of a cell. `missing` are the runs that its store lacks.

    `seconds` is fixed in advance if runs of the same panel and seed are stored, or have started.
    """

    cell: Cell
    specs: list[RunSpec]
    seconds: float | None = None
    missing: list[RunSpec] = field(default_factory=list)


class _CostModel(NamedTuple):
    """A run's wall time as a function of the seconds of training that it is given.

    It trains for at least `least_s` and at most `most_s`. `overhead_s` is all its other time, which
    includes the validations during the first `covered_s` of training.
    """

    least_s: float
    most_s: float
    overhead_s: float
    covered_s: float = 0.0
    early_s: float = 0.0  # the first seconds of training, which are validated twice as often

    def wall_s(self, seconds: float) -> float:
        training_s = min(max(seconds, self.least_s), self.most_s)
        validated = max(training_s - self.covered_s, 0) + min(training_s, self.early_s)
        return self.overhead_s + training_s + _VALIDATION_RATIO * validated


@dataclass
class Costs:
    """Estimates the wall time of runs: from an earlier seed if there is one, or else by guess.

    Each run is assumed to use all its seconds, as any run may.
    """

    placements: Sequence[Placement]
    _measured: dict[tuple[Any, ...], Record] = field(default_factory=dict)

    def learn(self, record: Record) -> None:
        """Use a finished run's times for the estimates of its other seeds."""
        if record.finished and record.wall_s:
            self._measured[series_of(record.run)] = record

    def evaluation_s(self, spec: RunSpec) -> float:
        """A guess at the seconds of one evaluation."""
        device, threads = self.placements[0].device.partition(":")[0], self.placements[0].threads
        return spec.work / _WORK_PER_S[device] / (min(threads, 4) if device == "cpu" else 1)

    def least_s(self, spec: RunSpec) -> float:
        """The fewest seconds of training that are worth giving the run."""
        return min(max(0.5, 5 * self.evaluation_s(spec)), spec.settings.budget or math.inf)

    def of(self, specs: Sequence[RunSpec], seconds: float) -> float:
        """The wall time of these runs if each is given `seconds` of training."""
        return self._total(Counter(map(self._cost_model, specs)), seconds)

    def share(self, specs: Sequence[RunSpec], wall_s: float) -> float:
        """The most seconds that each of these runs can be given within `wall_s`, to 3 digits."""
        models, low, high = Counter(map(self._cost_model, specs)), 0.0, max(wall_s, 0.0)
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (middle, high) if self._total(models, middle) <= wall_s else (low, middle)
        digits = 2 - math.floor(math.log10(low or 1))
        return math.floor(low * 10**digits) / 10**digits

    def _cost_model(self, spec: RunSpec) -> _CostModel:
        most = spec.settings.budget or math.inf
        least = most if spec.settings.stopping == "budget" else 0.0
        if (record := self._measured.get(series_of(spec.columns))) is None:
            evaluation_s = self.evaluation_s(spec)
            early_s = _EARLY_EVALUATIONS * evaluation_s
            return _CostModel(least, most, _PROCESS_S + evaluation_s, early_s=early_s)
        # Time beyond its limit, in a last step or a long preparation, will recur: it is overhead.
        covered_s = min(record.run[clock_of(record.run)], record.run["allowed_s"] or math.inf)
        compiled_s = max(record.compiling_s - _PROCESS_S, 0)  # later runs only load the kernels
        return _CostModel(least, most, record.wall_s - compiled_s - covered_s, covered_s)

    def _total(self, models: Counter[_CostModel], seconds: float) -> float:
        total = sum(count * model.wall_s(seconds) for model, count in models.items())
        longest, devices = max((m.wall_s(seconds) for m in models), default=0), len(self.placements)
        return (total + (devices - 1) * longest) / devices  # devices do not end together


class Timetable:
    """The rounds that are still to run, and their seconds.

    `started` is when the command began, and `reserved_s` the time that it needs after the last run.
    With --minutes, this sets the executor's deadline.
    """

    def __init__(
        self, cells: Sequence[Cell], executor: Executor, started: float, reserved_s: float
    ) -> None:
        self._executor, self.costs = executor, Costs(executor.placements)
        self._minutes, self._cells = executor.policy.limits.minutes, cells
        if self._minutes:
            executor.reporter.end = started + 60 * self._minutes
            executor.deadline = executor.reporter.end - reserved_s - _EXIT_S
        self._cap_s = dict.fromkeys(cells, math.inf)
        self._references: dict[Cell, list[RunSpec]] = {}
        self.rounds = [each for cell in cells for each in _rounds_of(cell)]
        self._all_specs = [spec for each in self.rounds for spec in each.specs]
        # The references' seconds depend on the share, and then reduce it.
        self._even_share_s = self._share(self._all_specs)
        self._references = {cell: self._references_of(cell, self._even_share_s) for cell in cells}
        self._even_share_s = self._share(self._all_specs)  # as if no run were stored
        self._match_stored(self.rounds)

    def describe(self) -> Iterator[str]:
        """Yield the counts and times as text. Raises BadInput if the minutes are too few."""
        rounds = [each for each in self.rounds if each.missing]
        count, total = sum(len(each.missing) for each in rounds), len(self._all_specs)
        if self._minutes:
            self._check_fit([spec for each in rounds for spec in each.missing])
        trials = len(self._trials()[0])
        after = f", after about {trials:,} trials" if trials else ""
        yield f"In all: {total:,} runs, {total - count:,} stored, {count:,} to do{after}"
        most_s = 60 * self._minutes if self._minutes else self.most_s()
        if specs := [spec for specs in self._references.values() for spec in specs]:
            names = ("the mlp control" if s.method == GRAPH_FREE else "the target" for s in specs)
            cost = self._references_s()
            part = f", {cost / most_s:.0%} of the time" if most_s else ""
            yield f"First: {' and '.join(dict.fromkeys(names))}, in about {duration(cost)}{part}"
        first_rounds = {each.cell: each for each in reversed(rounds)}.values()
        seconds = {each: self.seconds(each) for each in first_rounds}
        stops = {_describe_stop(spec, seconds[each]) for each in seconds for spec in each.missing}
        if stops:
            handed_on = ". Later seeds get what earlier ones leave" if self._minutes else ""
            yield f"Each run: {'; or '.join(sorted(stops))}{handed_on}"
        if self._minutes:
            yield f"Time: at most {duration(60 * self._minutes)}, and less if runs converge"
        elif count and most_s and not self._executor.cluster:
            yield f"Time: up to about {duration(most_s)}; --minutes sets it"

    def most_s(self) -> float | None:
        """The longest that the remaining runs may take, or None if some have no time limit."""
        timed = [
            _with_seconds(spec, self.seconds(each)) for each in self.rounds for spec in each.missing
        ]
        if not all(spec.allowed_s for spec in timed):
            return None
        trials, tuning_s = self._trials()
        return self.costs.of([*timed, *trials], LONGEST_S) + tuning_s + self._references_s()

    def seconds(self, round_: Round) -> float | None:
        """The seconds that each of the round's runs is given if the round starts now."""
        if round_.seconds or not self._minutes:
            return round_.seconds
        least = max(map(self.costs.least_s, round_.specs)) / 2  # a short seed beats a lost one
        return min(max(self.share(), least), self._cap_s[round_.cell])

    def share(self) -> float:
        """The seconds for each run and trial whose seconds are not yet fixed."""
        unfixed = [spec for each in self.rounds if not each.seconds for spec in each.missing]
        fixed_s = (self.costs.of(e.missing, e.seconds) for e in self.rounds if e.seconds)
        return self._share(unfixed, sum(fixed_s))

    def start_references(self, cell: Cell) -> list[RunSpec]:
        """Take the cell's references off the timetable, and return them.

        A study's later cell gains the time that earlier ones left. Its references gain with it, or
        its target would be too easy.
        """
        is_new = not any(each.seconds for each in self.rounds if each.cell is cell)
        if self._references[cell] and is_new:
            share = self.share()
            if share > _TOLERANCE * self._even_share_s:
                self._references[cell] = self._references_of(cell, share)
        return self._references.pop(cell)

    def start(self, round_: Round) -> list[Job] | None:
        """Take the round off the timetable and return its jobs, or None if they do not fit."""
        seconds = self.seconds(round_)
        self.rounds.remove(round_)
        if round_.missing and self.costs.of(round_.missing, seconds or 0) > self._executor.left:
            return None
        # Entries of a study that share a folder may be compared, so they get the same seconds.
        for other in self.rounds:
            shares_folder = other.cell.store.out == round_.cell.store.out and not other.seconds
            if shares_folder and other.specs[0].seed == round_.specs[0].seed:
                other.seconds = seconds
        return [self.job(_with_seconds(spec, seconds), round_.cell.store) for spec in round_.specs]

    def job(self, spec: RunSpec, store: Store) -> Job:
        """The run as a job. With --minutes, it is ended if it takes far longer than estimated."""
        if not self._minutes:
            return Job(spec, store)
        return Job(spec, store, _OVERRUN * self.costs.of([spec], spec.allowed_s or 0) + 10)

    def can_spare(self, wall_s: float) -> bool:
        """Whether a repeat of `wall_s` fits without much shortening the remaining rounds."""
        if not self._minutes:
            return True
        shortened_s = self._even_share_s / _TOLERANCE
        later = (self.costs.of(each.missing, each.seconds or shortened_s) for each in self.rounds)
        return _TOLERANCE * wall_s + sum(later) <= self._executor.left

    def replan(self, cell: Cell) -> None:
        """Replace the cell's rounds with those of its new plan."""
        others = [each for each in self.rounds if each.cell is not cell]
        self.rounds = [*(rounds := _rounds_of(cell)), *others]
        self._match_stored(rounds)

    def _share(self, specs: Sequence[RunSpec], taken_s: float = 0.0) -> float:
        """The seconds for each of these runs and each trial, if `taken_s` goes to other runs."""
        if not self._minutes:
            return LONGEST_S
        trials, tuning_s = self._trials()
        wall_s = _USABLE_SHARE * self._executor.left - self._references_s() - tuning_s - taken_s
        return self.costs.share([*specs, *trials], wall_s)

    def _trials(self) -> tuple[list[RunSpec], float]:
        """`Searches.pending`, summed over the cells."""
        pending = [cell.searches.pending() for cell in self._cells if cell.searches]
        return [spec for specs, _ in pending for spec in specs], sum(s for _, s in pending)

    def _references_s(self) -> float:
        specs = (spec for specs in self._references.values() for spec in specs)
        return sum(self.costs.of([spec], spec.seconds or 0) for spec in specs)

    def _references_of(self, cell: Cell, share_s: float) -> list[RunSpec]:
        """The references that the cell still has to run, if its entrants get `share_s` each."""
        first, store = cell.plan.specs[0], cell.store.references
        most, graph = _LONGEST_REFERENCE_S, open_dataset(first.dataset_folder)
        if self._minutes:
            count = sum(len(each.plan.references) for each in self._cells)
            most = min(most, _REFERENCE_SHARE * 60 * self._minutes / max(count, 1))
        # Whole neighbourhoods cost more than a sampler's where they are large.
        part = min(_REFERENCE_PART * max(1, len(graph.indices) / graph.num_nodes / _FAN_OUT), 1)
        ranked_s = min(share_s, first.settings.budget or math.inf)
        known, wanted = set(cell.store.targets()), []
        runs = (record.run for record in self._local_records(cell))
        known |= {panel_of(run) for run in runs if run["method"] == GRAPH_FREE}
        for spec in cell.plan.references:
            is_control = spec.method == GRAPH_FREE
            seconds = ranked_s * (_REFERENCE_PART if is_control else part)
            seconds = float(f"{min(max(seconds, 0.01), most):.3g}")
            record = store.get(self._executor.run_id(spec)) if not self._executor.cluster else None
            was_tried = (
                record and record.finished and seconds <= _TOLERANCE * record.run["allowed_s"]
            )
            if not was_tried and (panel_of if is_control else goal_of)(spec.columns) not in known:
                wanted.append(replace(spec, seconds=seconds))
        return wanted

    def _match_stored(self, rounds: Sequence[Round]) -> None:
        """Find each round's missing runs, and give it the seconds that its stored runs had.

        It does not get them if more minutes can buy longer runs, or if they leave no room for the
        other rounds.
        """
        peers = {}
        for cell in {each.cell for each in rounds}:
            for record in (r for r in self._local_records(cell) if r.run["allowed_s"]):
                self.costs.learn(record)
                peers[cell, panel_of(record.run), record.run["seed"]] = record
        for each in rounds:
            keys = ((each.cell, panel_of(spec.columns), spec.seed) for spec in each.specs)
            if peer := next(filter(None, map(peers.get, keys)), None):
                is_raised = (self._minutes or math.inf) > (peer.limits.minutes or math.inf)
                # Without minutes, only the default rule takes seconds from the command.
                is_timed = self._minutes or _with_seconds(each.specs[0], None).seconds
                if is_timed and (not is_raised or peer.run["allowed_s"] >= self._even_share_s):
                    each.seconds = peer.run["allowed_s"]
            each.missing = self._missing(each)
        needed = sum(self.costs.of(e.missing, e.seconds or self._even_share_s) for e in rounds)
        for each in rounds:
            is_long = each.missing and (each.seconds or 0) > _TOLERANCE * self._even_share_s
            if is_long and (not self._minutes or needed > self._executor.left):
                each.seconds = None
                each.missing = self._missing(each)
            if each.seconds:  # a cap, or a resumed command's last seeds would get all its minutes
                self._cap_s[each.cell] = max(each.seconds, self._even_share_s)

    def _local_records(self, cell: Cell) -> list[Record]:
        """The cell's stored runs from this machine and this harness, the latest last."""
        if self._executor.cluster or self._executor.policy.force:
            return []
        first, run_id = cell.plan.specs[0], self._executor.run_id
        harness = first.columns["code"].rpartition("-")[0]
        records = [r for r in cell.store.all() if r.run["code"].startswith(harness)]
        records = [r for r in records if r.run["run_id"] == run_id(replace(first, columns=r.run))]
        return sorted(records, key=lambda record: record.run["finished_at"] or "")

    def _missing(self, round_: Round) -> list[RunSpec]:
        seconds = round_.seconds or (self._even_share_s if self._minutes else None)
        store = round_.cell.store
        jobs = ((spec, Job(_with_seconds(spec, seconds), store)) for spec in round_.specs)
        return [spec for spec, job in jobs if not self._executor.stored(job)]

    def _check_fit(self, missing: list[RunSpec]) -> None:
        """Raise BadInput, with advice, if even the shortest useful runs exceed the minutes."""
        assert self._minutes is not None
        trials, tuning_s = self._trials()
        if not missing and not trials:
            return
        least = max(map(self.costs.least_s, [*missing, *trials]))
        runs_s = self.costs.of([*missing, *trials], least) + tuning_s + self._references_s()
        room_s = _FIT_SHARE * self._executor.left
        if runs_s <= room_s:
            return
        minutes = self._minutes + (runs_s - room_s) / 60 / (_FIT_SHARE - _REFERENCE_SHARE)
        advice = f"give --minutes {math.ceil(minutes)} or more"
        seeds, methods = self._cells[0].request.seeds, len(self._cells[0].plan.methods)
        part = max(room_s - self._references_s(), 0) / runs_s
        fewer = {"seeds": int(seeds * part), "methods": int(methods * part)}
        advice += "".join(f", or ask for {n} of the {what}" for what, n in fewer.items() if n)
        raise BadInput(
            f"--minutes {self._minutes:g} cannot hold {len(missing) + len(trials):,} runs, which "
            f"need about {duration(runs_s)} beside loading and the figures; {advice}"
        )


def _rounds_of(cell: Cell) -> list[Round]:
    by_seed: dict[int, list[RunSpec]] = {}
    for spec in cell.plan.specs:
        by_seed.setdefault(spec.seed, []).append(spec)
    return [Round(cell, specs) for specs in by_seed.values()]


def _with_seconds(spec: RunSpec, seconds: float | None) -> RunSpec:
    """The run with `seconds` as its share of the time.

    For None, the default stopping rule gets `LONGEST_S` unless it has a budget. A run that stops by
    budget takes no share.
    """
    if seconds is None and spec.settings.stopping == "work" and spec.settings.budget is None:
        seconds = LONGEST_S
    return replace(spec, seconds=None if spec.settings.stopping == "budget" else seconds)


def _describe_stop(spec: RunSpec, seconds: float | None) -> str:
    """When the run will stop, in words."""
    allowed_s, settings = _with_seconds(spec, seconds).allowed_s, spec.settings
    if settings.stopping == "budget":
        return f"{allowed_s:g} s of training"
    rule = f"up to {settings.epochs} epochs" if settings.stopping != "work" else "to convergence"
    return rule + (f", for at most {allowed_s:g} s of training" if allowed_s else "")
