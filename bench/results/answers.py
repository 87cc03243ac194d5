"""The short answer of a comparison (fastest, most accurate, least memory), and its printing."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rich.console import Console
from rich.text import Text

from bench.results import wording
from bench.results.groups import Series, compare
from bench.results.ranking import Leaderboard, Ranking
from bench.results.read import Source, as_results
from bench.results.scores import summary_table
from bench.results.target import NO_TARGET, find_target
from bench.results.warnings import SEPARATOR


@dataclass(frozen=True)
class Answer:
    question: str
    winner: str
    figure: str = ""
    remarks: list[str] = field(default_factory=list)
    # As `--set` takes them. The own ones are by label, for the best sampler too if a control wins.
    own_settings: dict[str, list[str]] = field(default_factory=dict)
    shared_settings: list[str] = field(default_factory=list)


def answers(ranking: Ranking) -> list[Answer]:
    metric, memory = ranking.comparison.metric, ranking.comparison.memory

    def score(series: Series) -> str:
        return f"test {metric} {wording.score(series)}, validation {series.mean('valid_score'):.3f}"

    def megabytes(series: Series) -> str:
        peak = f"{wording.number(series.mean(memory.column))} MB peak {memory.name}"
        if memory.evaluation is None:
            return f"{peak}, evaluation included"
        return f"{peak} in training, {wording.number(series.mean(memory.evaluation))} in evaluation"

    return [
        _fastest(ranking),
        _answer("Most accurate", ranking, ranking.by_score, score),
        _answer("Least memory", ranking, ranking.by_memory, megabytes),
    ]


def _fastest(ranking: Ranking) -> Answer:
    question = "Fastest to target"
    if ranking.target is None:
        return Answer(question, "not measured", remarks=[NO_TARGET])
    goal = f"validation {ranking.comparison.metric} {ranking.target.score:.3f}"
    unknown = [s.label for s in ranking.comparison.finished if s not in ranking.times]
    left_out = [f"Left out for want of epochs.csv: {', '.join(unknown)}."] * bool(unknown)
    if not ranking.by_time.measured and any(series.finished for series in ranking.times):
        return Answer(question, "not reached", goal, left_out)

    def seconds(series: Series) -> str:
        return f"{wording.number(ranking.times[series].median)} s to {goal}"

    answer = _answer(question, ranking, ranking.by_time, seconds)
    return replace(answer, remarks=answer.remarks + left_out)


def _answer(
    question: str, ranking: Ranking, leaders: Leaderboard, figure: Callable[[Series], str]
) -> Answer:
    if not leaders.measured:
        return Answer(question, "not measured")
    best, winner = leaders.measured[0], leaders.winner
    unranked = f"{best.label} ({SEPARATOR.join(ranking.warnings[best])}), {figure(best)}."
    if winner is None:
        why = "every method with a figure has a warning"
        return Answer(question, "no winner", why, [f"Best measured: {unranked}"])
    remarks = [f"Ahead, but not ranked: {unranked}"] * (best is not winner)
    sampler = next((series for series in leaders.ranked if series.role != "control"), winner)
    if sampler is not winner:
        remarks.append(f"Leaving out the controls: {sampler.label}, {figure(sampler)}.")
    if leaders.close:
        close = ", ".join(series.label for series in leaders.close)
        remarks.append(f"With {len(winner.ok)} seeds, {winner.label} cannot be told from {close}.")
    name = wording.with_failures(wording.with_role(winner), winner)
    own = {series.label: _settings(series, shared=False) for series in (winner, sampler)}
    return Answer(question, name, figure(winner), remarks, own, _settings(winner, shared=True))


def _settings(series: Series, shared: bool) -> list[str]:
    keys = json.loads(series.first["params"] or "{}")
    return [f"{k}={series.settings[k]}" for k in keys if (k in series.shared_settings) == shared]


def print_summary(source: Source) -> None:
    """Print a table and the winners for each dataset and machine, sweeps included."""
    results, console = as_results(source), Console()
    for comparison in compare(results.runs):
        ranking = Ranking(comparison, results, find_target(comparison))
        summary_table(ranking).show()
        if comparison.finished:
            console.print()
            for answer in answers(ranking):
                verdict = ", ".join(filter(None, [answer.winner, answer.figure]))
                text = " ".join([f"{verdict}.", *answer.remarks])
                console.print(Text.assemble((f"{answer.question}: ", "bold"), text))
