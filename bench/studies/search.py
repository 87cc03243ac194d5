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
_RANDOM_TRIALS = 5
_ASKS = 10  # of TPE for a new point, before a random one is taken


@dataclass
class Runs:
    """Seeds of one point. They end with the first that does not finish."""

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
        """Empty after a failure. A run that a clock or the pruner ended keeps what it reached."""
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
        """Of training and validation, so that nobody pays for being first to compile a kernel."""
        if not self.curves:
            return sum(record.wall_s for record in self.records)
        ends = (r.run if r.finished else r.epochs[-1] for r in self.records if r.epochs)
        return sum(end[clock_of(end)] + end["eval_s"] for end in ends)

    def time_to_best(self, within: float = 0.0) -> float | None:
        times = [curve.time_to(curve.score - within) for curve in self.curves]
        return fmean(times) if times else None


@dataclass(eq=False)
class Trial:
    """A point, its seeds in the search, and as a finalist its further seeds.

    `specs` has a run for each seed. Without a point they have the method's defaults.
    """

    number: int
    point: Point
    specs: Sequence[RunSpec]
    first: Runs = field(default_factory=Runs)
    further: Runs = field(default_factory=Runs)

    @property
    def deciding(self) -> Runs:
        """The seeds of the search favour whoever was lucky in it, so new ones are judged alone."""
        further = self.further.records if self.further.status == "ok" else []
        return Runs(further if len(further) > 1 else self.first.records + further)

    def merit(self, within: float) -> float:
        """What TPE follows: half the time is worth `within` of score."""
        score, seconds = self.first.score, self.first.time_to_best(within)
        if score is None or seconds is None:
            return -math.inf
        return score - within * math.log2(max(seconds, 1e-6))


@dataclass(eq=False)
class Search:
    """One method's trials. No test score leaves their processes.

    `request.seeds` covers the further seeds too. A score that is `within` of another is as good.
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
        """A run for each seed. Raises BadInput if the method refuses the point."""
        tuned = {f"{self.method}.{key}": value for key, value in point.items()}
        specs = plan_runs(replace(self.request, methods=[self.method], name=""), tuned).specs
        return [replace(spec, blind=True) for spec in specs]

    @cached_property
    def space(self) -> tuple[Space, Point]:
        return space_of(self.plan({})[0], self.request)

    @cached_property
    def proposals(self) -> "Proposals":
        return Proposals(self.space[0], opening_points(*self.space))

    def add(self, point: Point) -> Trial | None:
        """A new trial, which has not run yet. A point that is refused makes none."""
        try:
            self.trials.append(Trial(len(self.trials) + 1, point, self.plan(point)))
        except BadInput:
            if not self.trials:  # the defaults did plan, so the fault is in the declared space
                raise
            return None
        return self.trials[-1]

    def run(
        self, spec: RunSpec, seconds: float | None, limit_s: float = math.inf, prunes: bool = False
    ) -> Record | None:
        """Train for at most `seconds`, and `limit_s` of wall time. None after the deadline."""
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
                if trial.first.status == "ok":
                    # First seeds are compared with first seeds.
                    if (record := self.run(spec, seconds, prunes=spec.seed == 0)) is None:
                        self.trials.pop()
                        return
                    trial.first.records.append(record)
            if trial.first.status == "ok":
                self._pruner.add(trial.number, trial.first.records[0].epochs)
            proposals.report(trial.merit(self.within))
            yield trial

    def steps(self) -> list[Point]:
        """The values next to each default, the most promising first, for a search of few trials."""
        (space, defaults), steps = self.space, []
        places = {"precompute": 0, "lr": 1, "weight_decay": 3}
        for key in sorted(space, key=lambda key: places.get(key, 2)):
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
    """Give all finalists each further seed in turn. Returns those that never failed.

    A seed counts only if `run` gives every finalist a record for it, so that they can be paired.
    """
    standing = list(finalists)
    for seed in seeds:
        if not standing or not has_time(standing):
            break
        records = list(takewhile(bool, (run(trial, seed) for trial in standing)))
        if len(records) < len(standing):
            break
        for trial, record in zip(standing, filter(None, records), strict=True):
            trial.further.records.append(record)
        standing = [trial for trial in standing if trial.further.status == "ok"]
    return standing


def best_of(trials: Sequence[Trial], within: float) -> Trial:
    """The one that comes near the best score first."""
    return trials[choose([trial.deciding.curve for trial in trials], within)]


def space_of(spec: RunSpec, request: Request) -> tuple[Space, Point]:
    """The choices for each key that is not fixed, and the defaults, which are among them."""
    entry, model = load_classes(spec)
    method, settings, task = entry.kind, spec.settings, open_task(spec, model)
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
        # Through JSON, as the defaults came: tuples become lists and NumPy's numbers Python's.
        plain = json.loads(json.dumps([*values, current.get(key)], default=lambda v: v.item()))
        choices = [value for index, value in enumerate(plain) if value not in plain[:index]]
        space[key] = sorted(choices) if is_ordered(choices) else choices
    return space, {key: current.get(key) for key in space}


def opening_points(space: Space, defaults: Point) -> list[Point]:
    """The defaults, the other `precompute`, and both at the next higher learning rate.

    These two settings move the time most, and a few random trials would seldom find them.
    """
    others = [value for value in space.get("precompute", []) if value != defaults["precompute"]]
    points = [defaults, *(defaults | {"precompute": value} for value in others)]
    higher = [rate for rate in space.get("lr", []) if rate > defaults["lr"]][:1]
    return [*points, *(point | {"lr": rate} for rate in higher for point in points)]


def is_ordered(choices: list[Any]) -> bool:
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
        while True:
            positions = tuple(int(self._rng.integers(len(c))) for c in self._space.values())
            if positions not in self._seen:
                return positions
