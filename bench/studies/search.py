"""The one search for a method's settings: which points it tries, and how finalists are confirmed.

Runs are stored as they end and the search is seeded, so a repeated command walks through the
stored trials in moments and goes on where it stopped.
"""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile
from statistics import fmean
from typing import Any

import numpy as np

from bench.contract.method import sizes_around
from bench.contract.support import Unsupported, check_support
from bench.errors import BadInput
from bench.results.schema import clock_of
from bench.runs.execute import Executor, Job
from bench.runs.plan import plan_runs
from bench.runs.records import Records
from bench.runs.request import Request
from bench.runs.spec import PRUNED, Record, RunSpec
from bench.runs.worker import load_classes, open_task
from bench.studies.curves import Curve, Pruner, choose

Point = dict[str, Any]
Space = dict[str, list[Any]]

LEARNING_RATES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
WEIGHT_DECAYS = (0.0, 1e-5, 1e-4, 5e-4)
_RANDOM_TRIALS = 5  # TPE proposes at random until this many trials have ended
_ASKS = 10  # times that TPE is asked for a new point, before a random one is taken


@dataclass
class Runs:
    """The runs of one point, seed by seed. Only the last can be one that did not finish."""

    records: list[Record] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        return self.records[-1].run["error"] if self.records else None

    @property
    def status(self) -> str:
        if (self.error or "").startswith(PRUNED):
            return PRUNED
        return self.records[-1].run["status"] if self.records else "ok"

    @property
    def curves(self) -> list[Curve]:
        """The validation curve of each run, or none at all after a failure.

        A run that was timed out or pruned keeps the part of its curve that it reached.
        """
        is_scored = self.status in ("ok", "timeout", PRUNED)
        return [Curve.of(record.epochs) for record in self.records if is_scored and record.epochs]

    @property
    def curve(self) -> Curve:
        return Curve.mean(self.curves)

    @property
    def score(self) -> float | None:
        return self.curve.score if self.curves else None

    @property
    def seconds(self) -> float:
        """What the runs cost: the time of their training and validation.

        That way no trial pays for being the first to compile a kernel. Only runs without a curve
        count by their wall time.
        """
        if not self.curves:
            return sum(record.wall_s for record in self.records)
        ends = (r.run if r.finished else r.epochs[-1] for r in self.records if r.epochs)
        return sum(end[clock_of(end)] + end["eval_s"] for end in ends)

    def time_to_best(self, within: float = 0.0) -> float | None:
        """The mean training time until a run comes `within` of its own best score."""
        times = [curve.time_to(curve.score - within) for curve in self.curves]
        return fmean(times) if times else None


@dataclass(eq=False)
class Trial:
    """One point of a search, with its runs in the search and, for a finalist, on further seeds.

    `specs` has a run for each seed. An empty `point` means the method's defaults.
    """

    number: int
    point: Point
    specs: Sequence[RunSpec]
    search_runs: Runs = field(default_factory=Runs)
    confirm_runs: Runs = field(default_factory=Runs)

    @property
    def deciding_runs(self) -> Runs:
        """The runs that the trial is judged on: those on further seeds, if it has two or more.

        The search's own seeds favour whoever was lucky on them, so they count only when there are
        fewer.
        """
        further = self.confirm_runs.records if self.confirm_runs.status == "ok" else []
        return Runs(further if len(further) > 1 else self.search_runs.records + further)

    def merit(self, within: float) -> float:
        """The value that TPE maximises: the score, less `within` for each doubling of the time."""
        score, seconds = self.search_runs.score, self.search_runs.time_to_best(within)
        if score is None or seconds is None:
            return -math.inf
        return score - within * math.log2(max(seconds, 1e-6))


@dataclass(eq=False)
class Search:
    """Plans and runs the trials of one method. No test score leaves their processes.

    `request.seeds` must include the finalists' further seeds. Scores that differ by at most
    `within` count as equally good.
    """

    request: Request
    method: str
    executor: Executor
    store: Records
    within: float
    trials: list[Trial] = field(default_factory=list, init=False)

    @cached_property
    def _pruner(self) -> Pruner:
        return Pruner(self.within)

    def plan(self, point: Point) -> list[RunSpec]:
        """Plan the point's run on each seed. Raises BadInput if the method refuses the point."""
        tuned = {f"{self.method}.{key}": value for key, value in point.items()}
        specs = plan_runs(replace(self.request, methods=[self.method], name=""), tuned).specs
        return [replace(spec, blind=True) for spec in specs]

    @cached_property
    def space(self) -> tuple[Space, Point]:
        """The choices for each setting that is searched, and the default of each."""
        return space_of(self.plan({})[0], self.request)

    @cached_property
    def proposals(self) -> "Proposals":
        return Proposals(self.space[0], opening_points(*self.space))

    def add(self, point: Point) -> Trial | None:
        """Add a trial of the point, without running it. None if the method refuses the point."""
        try:
            self.trials.append(Trial(len(self.trials) + 1, point, self.plan(point)))
        except BadInput:
            # The first point is the defaults, so if it is refused the search space is at fault.
            if not self.trials:
                raise
            return None
        return self.trials[-1]

    def run(
        self, spec: RunSpec, seconds: float | None, limit_s: float = math.inf, prunes: bool = False
    ) -> Record | None:
        """Do one run, with at most `seconds` of training and `limit_s` of wall time.

        Returns None if the executor's deadline has passed.
        """
        job = Job(replace(spec, seconds=seconds), self.store, limit_s)
        if prunes:
            job = replace(job, prune=partial(self._pruner.reason, settings=spec.settings))
        return self.executor.execute([job])[0]

    def explore(self, seeds: int, seconds: float | None) -> Iterator[Trial]:
        """Run trials for as long as the caller takes them: the opening points, and then TPE's."""
        proposals = self.proposals
        while (point := proposals.propose()) is not None:
            if (trial := self.add(point)) is None:
                proposals.report(None)
                continue
            for spec in trial.specs[:seeds]:
                if trial.search_runs.status == "ok":
                    # Only seed 0 is pruned, as the pruner knows the other trials by that seed.
                    if (record := self.run(spec, seconds, prunes=spec.seed == 0)) is None:
                        self.trials.pop()
                        return
                    trial.search_runs.records.append(record)
            if trial.search_runs.status == "ok":
                self._pruner.add(trial.number, trial.search_runs.records[0].epochs)
            proposals.report(trial.merit(self.within))
            yield trial

    def steps(self) -> list[Point]:
        """Single changes from the defaults to a neighbouring value, the most promising first.

        They take the place of TPE where there is time for only a few trials.
        """
        space, defaults = self.space
        steps: list[Point] = []
        priority = {"precompute": 0, "lr": 1, "weight_decay": 3}
        for key in sorted(space, key=lambda key: priority.get(key, 2)):
            choices, at = space[key], space[key].index(defaults[key])
            near = (at + 1, at - 1) if is_ordered(choices) else (at - 1, at + 1)
            steps += [{key: choices[index]} for index in near if 0 <= index < len(choices)]
        return steps


def confirm(
    finalists: Sequence[Trial],
    seeds: range,
    run: Callable[[Trial, int], Record | None],
    has_time: Callable[[list[Trial]], bool],
) -> list[Trial]:
    """Run all finalists on each further seed in turn, and return those that never failed.

    A seed counts only if `run` gives every finalist a record for it, so that they can be paired.
    """
    remaining = list(finalists)
    for seed in seeds:
        if not remaining or not has_time(remaining):
            break
        records = list(takewhile(bool, (run(trial, seed) for trial in remaining)))
        if len(records) < len(remaining):
            break
        for trial, record in zip(remaining, filter(None, records), strict=True):
            trial.confirm_runs.records.append(record)
        remaining = [trial for trial in remaining if trial.confirm_runs.status == "ok"]
    return remaining


def best_of(trials: Sequence[Trial], within: float) -> Trial:
    """The trial whose deciding runs first come `within` of the best score."""
    return trials[choose([trial.deciding_runs.curve for trial in trials], within)]


def space_of(spec: RunSpec, request: Request) -> tuple[Space, Point]:
    """The choices for each setting that the user did not fix, and the default among them."""
    entry, model = load_classes(spec)
    method, settings, task = entry.cls, spec.settings, open_task(spec, model)
    declared: dict[str, Any] = {"lr": LEARNING_RATES, "weight_decay": WEIGHT_DECAYS}
    if settings.batch_size:
        sizes = sizes_around(settings.batch_size)
        declared["batch_size"] = [size for size in sizes if size < 2 * task.num_examples]
    with suppress(Unsupported):
        for choice in ("off", "on"):
            check_support(
                method, settings.model_copy(update={"precompute": choice}), task.model, task.graph
            )
        declared["precompute"] = ("off", "on")
    declared |= method.search_space(method.Params.model_validate(spec.params), task.graph)

    current, fixed = settings.model_dump() | spec.params, request.fixed
    space: Space = {}
    for key, values in declared.items():
        if key in fixed or f"{method.name}.{key}" in fixed:
            continue
        # The defaults came through JSON, so the choices must too, or a tuple would differ from
        # its list. NumPy's numbers become Python's on the way.
        plain = json.loads(json.dumps([*values, current.get(key)], default=lambda v: v.item()))
        choices = [value for index, value in enumerate(plain) if value not in plain[:index]]
        space[key] = sorted(choices) if is_ordered(choices) else choices
    return space, {key: current.get(key) for key in space}


def opening_points(space: Space, defaults: Point) -> list[Point]:
    """The first points to try: the defaults, the other `precompute`, and both at a higher `lr`.

    These two settings move the time most, and a few random trials would seldom find them.
    """
    others = [value for value in space.get("precompute", []) if value != defaults["precompute"]]
    points = [defaults, *(defaults | {"precompute": value} for value in others)]
    higher = [rate for rate in space.get("lr", []) if rate > defaults["lr"]][:1]
    return [*points, *(point | {"lr": rate} for rate in higher for point in points)]


def is_ordered(choices: list[Any]) -> bool:
    """Whether the choices are all numbers."""
    return all(type(value) in (int, float) for value in choices)


class Proposals:
    """Optuna's TPE over a discrete space, without repeats. The same scores give the same points.

    `propose` a point, then `report` its score, or None if it cannot run.
    """

    def __init__(self, space: Space, first: Sequence[Point]) -> None:
        import optuna  # late, as it is an extra
        from optuna.distributions import CategoricalDistribution, IntDistribution

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space, self._rng = space, np.random.default_rng(0)
        self._failed = optuna.trial.TrialState.FAIL
        # Numbers keep their order, so that a good value speaks for its neighbours.
        self._distributions: dict[str, Any] = {
            key: IntDistribution(0, len(choices) - 1)
            if is_ordered(choices)
            else CategoricalDistribution(range(len(choices)))
            for key, choices in space.items()
        }
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=_RANDOM_TRIALS)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        for point in first:
            self._study.enqueue_trial({key: space[key].index(point[key]) for key in space})
        self._seen: set[tuple[int, ...]] = set()

    def propose(self) -> Point | None:
        """A point not yet proposed, or None when the space is used up."""
        space, asks = self._space, 0
        while len(self._seen) < math.prod(map(len, space.values())):
            if asks >= _ASKS:
                self._study.enqueue_trial(dict(zip(space, self._unseen(), strict=True)))
            self._trial, asks = self._study.ask(self._distributions), asks + 1
            positions = tuple(self._trial.params[key] for key in space)
            if positions not in self._seen:
                self._seen.add(positions)
                return {key: space[key][self._trial.params[key]] for key in space}
            self.report(None)
        return None

    def report(self, score: float | None) -> None:
        self._study.tell(self._trial, score, self._failed if score is None else None)

    def _unseen(self) -> tuple[int, ...]:
        """A random point that has not been proposed, as an index into each key's choices."""
        while True:
            positions = tuple(int(self._rng.integers(len(c))) for c in self._space.values())
            if positions not in self._seen:
                return positions
