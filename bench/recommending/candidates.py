"""What a race has measured of each method, and the comparisons that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from bench.results.warnings import IMPROVING, own_warnings
from bench.runs.spec import Record
from bench.tuning.curves import Curve
from bench.tuning.space import Point

NEAR = 0.005  # a method's time is the time to come this near its best score
QUICKER = 0.8  # a smaller saving is within the noise of a clock
MOST_COST = 0.05  # in score, of a method that is offered for being quicker


@dataclass(frozen=True)
class Result:
    """One run. `changes` are the settings in which it differs from the method's defaults."""

    method: str
    changes: Point
    seed: int
    budget: float
    record: Record
    compiling_s: float = 0.0

    @property
    def status(self) -> str:
        return self.record.run["status"]

    @property
    def has_failed(self) -> bool:
        return self.status not in ("ok", "timeout")

    @property
    def has_score(self) -> bool:
        """A run that was ended for its wall time keeps what it had reached."""
        return not self.has_failed and bool(self.record.epochs)

    @cached_property
    def curve(self) -> Curve:
        return Curve.of(self.record.epochs)

    @property
    def is_complete(self) -> bool:
        """Whether its stopping rule ended it, so that more time would change nothing."""
        return self.status == "ok" and self.record.run["stop_reason"] != "budget"

    @property
    def is_improving(self) -> bool:
        return self.status == "timeout" or IMPROVING in own_warnings(self.record.run["warnings"])

    @property
    def cost(self) -> float:
        """The wall time of doing it again."""
        return self.record.wall_s - self.compiling_s


@dataclass(eq=False)
class Candidate:
    """A method's run on seed 0 with the best settings so far, and those on further seeds.

    One that is not `eligible` is there to be compared with, and is never recommended.
    """

    method: str
    has_loader: bool = False
    eligible: bool = True
    is_control: bool = False
    first: Result | None = None
    further: list[Result] = field(default_factory=list)
    failure: Result | None = None

    @property
    def has_score(self) -> bool:
        return self.first is not None and self.first.has_score

    @property
    def can_win(self) -> bool:
        return self.eligible and self.has_score and self.failure is None

    @property
    def best_run(self) -> Result:
        assert self.first is not None
        return self.first

    @property
    def results(self) -> list[Result]:
        """Seed 0 favours whoever was lucky on it, so further seeds are judged alone."""
        return self.further if len(self.further) > 1 else [self.best_run, *self.further]

    @property
    def curve(self) -> Curve:
        return Curve.mean([result.curve for result in self.results])

    @property
    def score(self) -> float:
        return self.curve.score

    @property
    def seconds(self) -> float:
        return self.curve.time_to(self.score - NEAR)

    @property
    def is_improving(self) -> bool:
        return 2 * sum(result.is_improving for result in self.results) >= len(self.results)


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those that can win, best first. Finalists lead, as the others' one seed decides nothing."""
    able = [candidate for candidate in candidates if candidate.can_win]
    return sorted(able, key=lambda s: (not s.further, -round(s.score, 9), s.seconds))


def paired(first: Candidate, second: Candidate) -> tuple[list[Result], list[Result]]:
    """Their runs on the same seeds."""
    if first.further and len(first.further) == len(second.further):
        return first.results, second.results
    return [first.best_run], [second.best_run]


def paired_curves(first: Candidate, second: Candidate) -> tuple[Curve, Curve]:
    ours, theirs = ([result.curve for result in runs] for runs in paired(first, second))
    return Curve.mean(ours), Curve.mean(theirs)


def is_quicker(other: Candidate, winner: Candidate) -> bool:
    """To its own score: one that only stalls early saves nothing over stopping the winner there."""
    ours, theirs = paired_curves(winner, other)
    level = min(theirs.score, ours.score) - NEAR
    is_near = theirs.score >= ours.score - MOST_COST
    return is_near and theirs.time_to(level) < QUICKER * ours.time_to(level)
