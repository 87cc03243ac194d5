"""The text of a recommendation: the winner, how sure that is, a quicker rival, and caveats."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from bench.results.schema import clock_of
from bench.results.statistics import mean_interval, score_interval, standard_error
from bench.results.warnings import GRAPH_FREE, MIN_SEEDS
from bench.studies.rounds import (
    MAX_SCORE_LOSS,
    NEAR,
    Candidate,
    is_quicker,
    paired,
    paired_curves,
    ranked,
)

FULL_GRAPH = "full-batch"
_Z = 1.96  # standard errors to each side of a 95% interval


@dataclass(frozen=True)
class ValidationSet:
    """The facts about the validation set that say how far its scores can be trusted."""

    metric: str
    size: int
    unit: str  # nodes or edges
    is_at_chance: Callable[[float], bool]
    effective_size: int | None = None  # under `size` if the metric rests on a few rare examples

    def noise(self, score: float) -> float:
        """Half the width of the score's 95% interval."""
        return _Z * standard_error(score, self.effective_size or self.size)

    @property
    def chance(self) -> str:
        """What the messages call the score of guessing."""
        return "the majority class" if self.unit == "nodes" else "chance"


@dataclass
class Advice:
    """Puts the outcome of a finished race into words."""

    candidates: Sequence[Candidate]
    valid: ValidationSet

    @cached_property
    def ranking(self) -> list[Candidate]:
        """The candidates that may be recommended, best first. None of them scores at chance."""
        return [each for each in ranked(self.candidates) if not self.valid.is_at_chance(each.score)]

    def table(self) -> list[str]:
        """The lines of a table with a row for each method that ran, best first."""
        raced = [candidate for candidate in self.candidates if candidate.best.search_runs.records]
        rest = sorted(raced, key=lambda candidate: -candidate.score if candidate.has_score else 1)
        rows = [("Method", "Valid", "Seeds", "Time (s)", "Budget (s)", "")]
        for candidate in dict.fromkeys([*self.ranking, *rest]):
            cells = ("", "", "")
            if candidate.has_score:
                seeds = str(len(candidate.records))
                cells = (f"{candidate.score:.4f}", seeds, f"{candidate.seconds:.2f}")
            budget = f"{candidate.records[-1].run['allowed_s']:g}"
            rows.append((candidate.method, *cells, budget, self._remark(candidate)))
        width = max(len(row[0]) for row in rows)
        lines = [f"{a:<{width}}  {b:>6}  {c:>5}  {d:>8}  {e:>10}  {f}" for a, b, c, d, e, f in rows]
        return [line.rstrip() for line in lines]

    def why_no_winner(self) -> str:
        """The sentence that says why no method can be recommended, for an empty `ranking`."""
        if scored := ranked(self.candidates):
            more = "more --seconds, " if any(each.is_improving for each in scored) else ""
            return (
                f"No recommendation: nothing beat {self.valid.chance} (the best "
                f"{self.valid.metric} was {scored[0].score:.4f}). Try {more}another model, or for "
                "rare classes --set metric=macro-f1."
            )
        if all(candidate.failure for candidate in self.candidates if candidate.eligible):
            return "No recommendation: every method failed."
        return "No recommendation: the time was too short for any method to reach a score."

    def reasons(self) -> list[str]:
        """Three lines: the winner's score and time, how sure its lead is, and a quicker rival."""
        winner = self.ranking[0]
        scores = [curve.score for curve in winner.best.deciding_runs.curves]
        spread = ""
        if interval := score_interval(scores):
            spread = f", 95% interval {interval[0]:.4f} to {interval[1]:.4f}"
        return [
            f"Validation {self.valid.metric} {winner.score:.4f} on {_seeds(len(scores))}{spread}. "
            f"It comes within {NEAR:g} of that after {winner.seconds:.2f} s of training.",
            f"How sure: {self._confidence()} {self._validation_noise()}",
            f"Quicker runner-up: {self._quicker_rival()}",
        ]

    def caveats(self) -> Iterator[str]:
        """Notes on what could change the choice: strong controls, or runs that were cut short."""
        if self.ranking:
            yield from self._control_caveats()
            if self.ranking[0].is_improving:
                yield (
                    f"{self.ranking[0].method} was still improving when its budget ended. A run "
                    "with the file trains it to the end, so it should score more and take longer."
                )
            if names := [other.method for other in self.ranking[1:] if other.is_improving]:
                yield f"Still improving when stopped, and may win in the end: {', '.join(names)}."
        unscored = [each for each in self.candidates if not each.has_score and not each.failure]
        if names := [candidate.method for candidate in unscored]:
            yield f"The time was too short to tell about {', '.join(names)}; give more --seconds."

    def _remark(self, candidate: Candidate) -> str:
        """The last cell of the candidate's row in the table."""
        if failure := candidate.failure:
            return "{status} on seed {seed}: {error}".format(**failure.run)
        if not candidate.has_score:
            return f"no score: {candidate.first_record.run['error']}"
        last = candidate.records[-1].epochs[-1]
        remarks = {
            "for comparison": not candidate.eligible,
            f"no better than {self.valid.chance}": self.valid.is_at_chance(candidate.score),
            "still improving": candidate.is_improving,
            "mostly preparing": candidate.is_improving
            and last["prepare_s"] > last[clock_of(last)] / 2,
        }
        return ", ".join(remark for remark, applies in remarks.items() if applies)

    def _confidence(self) -> str:
        """Say how sure the winner's lead over the runner-up is, from their paired seeds."""
        if len(self.ranking) == 1:
            return "no other method had a score to compare it with."
        winner, second = self.ranking[:2]
        leads = _leads(winner, second)
        lead, interval = fmean(leads), mean_interval(leads)
        text = f"against the runner-up, {second.method}, {lead:+.4f} on {_seeds(len(leads))}"
        if interval is None or len(leads) < MIN_SEEDS:
            if second.best.confirm_runs.records or not winner.best.confirm_runs.records:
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

    def _validation_noise(self) -> str:
        noise = self.valid.noise(self.ranking[0].score)
        return (
            f"With {self.valid.size:,} validation {self.valid.unit}, any score is itself uncertain "
            f"by about {noise:.3f}."
        )

    def _quicker_rival(self) -> str:
        """Say what the best of the quicker methods costs in score and saves in time."""
        winner, *others = self.ranking
        other = next((other for other in others if is_quicker(other, winner)), None)
        if other is None:
            return (
                f"none. No method within {MAX_SCORE_LOSS:g} of it reached its own score "
                "much sooner."
            )
        ours, theirs = paired_curves(winner, other)
        level = min(ours.score, theirs.score) - NEAR
        winner_s, other_s = ours.time_to(ours.score - NEAR), theirs.time_to(level)
        cost = ours.score - theirs.score
        costs = f"costs {cost:.4f}" if cost > 0 else "costs nothing"
        text = (
            f"{other.method} {costs} in score and saves {winner_s - other_s:.2f} s "
            f"of {winner_s:.2f} s, on {_seeds(len(_leads(winner, other)))}."
        )
        if cost > 0:
            text += f" Stopped at that score, {winner.method} takes {ours.time_to(level):.2f} s."
        return text

    def _control_caveats(self) -> Iterator[str]:
        """Notes if the MLP or the full-graph model does as well as the samplers."""
        winner = self.ranking[0]
        scored = {c.method: c for c in self.candidates if c.has_score and not c.failure}
        rival = next((other for other in self.ranking if other.method != GRAPH_FREE), None)
        if rival and (mlp := scored.get(GRAPH_FREE)):
            ours, theirs = paired_curves(rival, mlp)
            noise = standard_error(ours.score, self.valid.effective_size or self.valid.size)
            if mlp is winner or ours.score <= theirs.score + noise:
                yield (
                    f"Nothing beat the {GRAPH_FREE} control, which reads no edge: it scored "
                    f"{theirs.score:.4f} and {rival.method} {ours.score:.4f}. Check that this "
                    "model gains from the graph before you choose a sampler."
                )
        full = scored.get(FULL_GRAPH)
        sampler = next((other for other in self.ranking if other.has_loader), None)
        rival = sampler if full is winner else winner
        if full and rival:
            ours, theirs = paired_curves(rival, full)
            if theirs.score >= ours.score - NEAR and is_quicker(full, rival):
                yield (
                    f"The full-graph model ({FULL_GRAPH}) is as good as {rival.method} and "
                    "quicker: this graph needs no sampling while it fits in memory."
                )


def _leads(first: Candidate, second: Candidate) -> list[float]:
    """How far `first` scored above `second` on each seed that both ran."""
    ours, theirs = paired(first, second)
    return [a.score - b.score for a, b in zip(ours.curves, theirs.curves, strict=True)]


def _seeds(count: int) -> str:
    return "1 seed" if count == 1 else f"{count} seeds"
