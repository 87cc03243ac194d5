"""The runs of a race: each in a process of its own, without test scores, until the deadline."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from bench.errors import BadInput, describe
from bench.recommending.candidates import Result
from bench.recommending.rounds import MAX_SEEDS, VALIDATIONS
from bench.runs.progress import say
from bench.runs.request import Request
from bench.runs.spec import Limits, Placement, RunSpec
from bench.runs.supervisor import RunSoFar, supervise
from bench.tuning.space import Point, is_ordered, plan_point, space_of

SEEDS = 1 + MAX_SEEDS
_FIRST_KEYS = ("precompute", "lr")
_LAST_KEYS = ("weight_decay",)


class LocalRunner:
    """`specs` are those of every method's defaults, for SEEDS seeds."""

    def __init__(
        self,
        request: Request,
        specs: Sequence[RunSpec],
        placement: Placement,
        limits: Limits,
        left: Callable[[], float],
    ) -> None:
        self._request, self._placement, self._limits, self._left = request, placement, limits, left
        self._planned: dict[tuple[str, str], list[RunSpec]] = {}
        for spec in specs:
            self._planned.setdefault((spec.method, json.dumps({})), []).append(spec)

    def specs(self, method: str, changes: Point) -> list[RunSpec]:
        """Kept, as planning reads the whole graph."""
        key = method, json.dumps(changes)
        if key not in self._planned:
            self._planned[key] = plan_point(self._request, method, changes, SEEDS)
        return self._planned[key]

    def run(
        self, method: str, changes: Point, seed: int, budget: float, limit: float
    ) -> Result | None:
        try:
            spec = self.specs(method, changes)[seed]
        except BadInput:
            return None
        cut: dict[str, float] = {"budget": budget}
        if spec.settings.stopping != "budget":  # which has no validations but these
            cut["validations"] = VALIDATIONS
        spec = replace(spec, settings=spec.settings.model_copy(update=cut), blind=True)
        compiling_s = 0.0

        def end_early(run: RunSoFar) -> str | None:
            nonlocal compiling_s
            compiling_s = run.compiling_s
            if self._left() <= 0:
                return "the race's time was up"
            if run.wall_s - run.compiling_s > limit:
                return f"passed the {limit:.3g} s that the race could give it"
            return None

        record = supervise(spec, self._placement, self._limits, end_early=end_early)
        return Result(method, changes, seed, budget, record, compiling_s)

    def changes(self, method: str) -> list[Point]:
        """The values next to each default in the space that `tune` searches."""
        try:
            space, defaults = space_of(self.specs(method, {})[0], self._request)
        except Exception as error:  # a plug-in's hook, which must not end the race
            say(f"note: {method} keeps its defaults, as its search_space failed: {describe(error)}")
            return []
        steps = []
        for key in sorted(space, key=_place):
            choices, at = space[key], space[key].index(defaults[key])
            near = (at + 1, at - 1) if is_ordered(choices) else (at - 1, at + 1)
            steps += [{key: choices[index]} for index in near if 0 <= index < len(choices)]
        return steps


def _place(key: str) -> int:
    return _FIRST_KEYS.index(key) if key in _FIRST_KEYS else len(_FIRST_KEYS) + (key in _LAST_KEYS)
