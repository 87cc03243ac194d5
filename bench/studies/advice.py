"""A race in words: the choice, how sure it is, what a quicker one costs, and the doubts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from bench.results.schema import clock_of
from bench.results.statistics import mean_interval, score_interval, standard_error
from bench.results.warnings import GRAPH_FREE, MIN_SEEDS
from bench.studies.rounds import (
    MOST_COST,
    NEAR,
    Candidate,
    is_quicker,
    paired,
    paired_curves,
    ranked,
)

FULL_GRAPH = "full-batch"
_Z = 1.96


@dataclass(frozen=True)
class ValidationSet:
    metric: str
    size: int
    unit: str  # nodes or edges
    is_at_chance: Callable[[float], bool]
    effective_size: int | None = None  # for a metric that rests on a few of them

    def noise(self, score: float) -> float:
        """Half the width of the score's 95% interval."""
        return _Z * standard_error(score, self.effective_size or self.size)

    @property
    def chance(self) -> str:
        return "the majority class" if self.unit == "nodes" else "chance"


@dataclass
class Advice:
    candidates: Sequence[Candidate]
    valid: ValidationSet

    @cached_property
    def order(self) -> list[Candidate]:
        """Those that may be recommended, best first."""
        return [s for s in ranked(self.candidates) if not self.valid.is_at_chance(s.score)]

    def table(self) -> list[str]:
        raced = [candidate for candidate in self.candidates if candidate.best.first.records]
        rest = sorted(raced, key=lambda candidate: -candidate.score if candidate.has_score else 1)
        rows = [("Method", "Valid", "Seeds", "Time (s)", "Budget (s)", "")]
        for candidate in dict.fromkeys([*self.order, *rest]):
            cells = ("", "", "")
            if candidate.has_score:
                seeds = str(len(candidate.records))
                cells = (f"{candidate.score:.4f}", seeds, f"{candidate.seconds:.2f}")
            budget = f"{candidate.records[-1].run['allowed_s']:g}"
            rows.append((candidate.method, *cells, budget, self._remark(candidate)))
        width = max(len(row[0]) for row in rows)
        lines = [f"{a:<{width}}  {b:>6}  {c:>5}  {d:>8}  {e:>10}  {f}" for a, b, c, d, e, f in rows]
        return [line.rstrip() for line in lines]

    def refusal(self) -> str:
        """Why `order` is empty."""
        if scored := ranked(self.candidates):
            more = "more --seconds, " * any(candidate.is_improving for candidate in scored)
            return (
                f"No recommendation: nothing beat {self.valid.chance} (the best "
                f"{self.valid.metric} was {scored[0].score:.4f}). Try {more}another model, or for "
                "rare classes --set metric=macro-f1."
            )
        if all(candidate.failure for candidate in self.candidates if candidate.eligible):
            return "No recommendation: every method failed."
        return "No recommendation: the time was too short for any method to reach a score."

    def reasons(self) -> list[str]:
        winner = self.order[0]
        scores = [curve.score for curve in winner.best.deciding.curves]
        spread = ""
        if interval := score_interval(scores):
            spread = f", 95% interval {interval[0]:.4f} to {interval[1]:.4f}"
        return [
            f"Validation {self.valid.metric} {winner.score:.4f} on {_seeds(len(scores))}{spread}. "
            f"It comes within {NEAR:g} of that after {winner.seconds:.2f} s of training.",
            f"How sure: {self._lead()} {self._noise()}",
            f"Quicker runner-up: {self._quicker()}",
        ]

    def doubts(self) -> Iterator[str]:
        if self.order:
            yield from self._controls()
            if self.order[0].is_improving:
                yield (
                    f"{self.order[0].method} was still improving when its budget ended. A run with "
                    "the file trains it to the end, so it should score more and take longer."
                )
            if names := [other.method for other in self.order[1:] if other.is_improving]:
                yield f"Still improving when stopped, and may win in the end: {', '.join(names)}."
        lacking = [s for s in self.candidates if not s.has_score and not s.failure]
        if names := [candidate.method for candidate in lacking]:
            yield f"The time was too short to tell about {', '.join(names)}; give more --seconds."

    def _remark(self, candidate: Candidate) -> str:
        if failure := candidate.failure:
            return "{status} on seed {seed}: {error}".format(**failure.run)
        if not candidate.has_score:
            return f"no score: {candidate.first.run['error']}"
        last = candidate.records[-1].epochs[-1]
        holds = {
            "for comparison": not candidate.eligible,
            f"no better than {self.valid.chance}": self.valid.is_at_chance(candidate.score),
            "still improving": candidate.is_improving,
            "mostly preparing": candidate.is_improving
            and last["prepare_s"] > last[clock_of(last)] / 2,
        }
        return ", ".join(remark for remark, is_so in holds.items() if is_so)

    def _lead(self) -> str:
        if len(self.order) == 1:
            return "no other method had a score to compare it with."
        winner, second = self.order[:2]
        leads = _leads(winner, second)
        lead, interval = fmean(leads), mean_interval(leads)
        text = f"against the runner-up, {second.method}, {lead:+.4f} on {_seeds(len(leads))}"
        if interval is None or len(leads) < MIN_SEEDS:
            if second.best.further.records or not winner.best.further.records:
                return f"the time was too short to tell: {text}, and ranking takes {MIN_SEEDS}."
            return f"not sure, as the other finalists dropped out: {text}."
        text += f" (paired 95% interval {interval[0]:+.4f} to {interval[1]:+.4f})"
        if interval[0] <= 0:
            return f"not sure: {text}, so the seeds cannot tell them apart."
        if lead <= self.valid.noise(winner.score):
            return (
                f"fairly sure: {text}. The seeds tell them apart, but other validation "
                f"{self.valid.unit} might not."
            )
        return f"sure at this budget: {text}."

    def _noise(self) -> str:
        noise = self.valid.noise(self.order[0].score)
        return (
            f"With {self.valid.size:,} validation {self.valid.unit}, any score is itself uncertain "
            f"by about {noise:.3f}."
        )

    def _quicker(self) -> str:
        winner, *others = self.order
        other = next((other for other in others if is_quicker(other, winner)), None)
        if other is None:
            return f"none. No method within {MOST_COST:g} of it reached its own score much sooner."
        ours, theirs = paired_curves(winner, other)
        level = min(ours.score, theirs.score) - NEAR
        own, its = ours.time_to(ours.score - NEAR), theirs.time_to(level)
        cost = ours.score - theirs.score
        costs = f"costs {cost:.4f}" if cost > 0 else "costs nothing"
        text = (
            f"{other.method} {costs} in score and saves {own - its:.2f} s of {own:.2f} s, on "
            f"{_seeds(len(_leads(winner, other)))}."
        )
        if cost > 0:
            text += f" Stopped at that score, {winner.method} takes {ours.time_to(level):.2f} s."
        return text

    def _controls(self) -> Iterator[str]:
        winner = self.order[0]
        scored = {s.method: s for s in self.candidates if s.has_score and not s.failure}
        rival = next((other for other in self.order if other.method != GRAPH_FREE), None)
        if rival and (mlp := scored.get(GRAPH_FREE)):
            ours, theirs = paired_curves(rival, mlp)
            noise = standard_error(ours.score, self.valid.size)
            if mlp is winner or ours.score <= theirs.score + noise:
                yield (
                    f"Nothing beat the {GRAPH_FREE} control, which reads no edge: it scored "
                    f"{theirs.score:.4f} and {rival.method} {ours.score:.4f}. Check that this "
                    "model gains from the graph before you choose a sampler."
                )
        full = scored.get(FULL_GRAPH)
        sampler = next((other for other in self.order if other.has_loader), None)
        rival = sampler if full is winner else winner
        if full and rival:
            ours, theirs = paired_curves(rival, full)
            if theirs.score >= ours.score - NEAR and is_quicker(full, rival):
                yield (
                    f"The full-graph model ({FULL_GRAPH}) is as good as {rival.method} and "
                    "quicker: this graph needs no sampling while it fits in memory."
                )


def _leads(first: Candidate, second: Candidate) -> list[float]:
    ours, theirs = paired(first, second)
    return [a.score - b.score for a, b in zip(ours.curves, theirs.curves, strict=True)]


def _seeds(count: int) -> str:
    return f"{count} seed{'s' * (count != 1)}"
