"""The short answer of a comparison: fastest to the target, most accurate, least memory."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bench.results import wording
from bench.results.groups import Series
from bench.results.ranking import Ranking, Standing
from bench.results.target import NO_TARGET
from bench.results.warnings import SEPARATOR


@dataclass(frozen=True)
class Answer:
    question: str
    winner: str
    figure: str = ""
    remarks: list[str] = field(default_factory=list)
    own_settings: list[str] = field(default_factory=list)  # each as `--set` takes it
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
    question: str, ranking: Ranking, standing: Standing, figure: Callable[[Series], str]
) -> Answer:
    if not standing.measured:
        return Answer(question, "not measured")
    best, winner = standing.measured[0], standing.winner
    unranked = f"{best.label} ({SEPARATOR.join(ranking.warnings[best])}), {figure(best)}."
    if winner is None:
        why = "every method with a figure has a warning"
        return Answer(question, "no winner", why, [f"Best measured: {unranked}"])
    remarks = [f"Ahead, but not ranked: {unranked}"] * (best is not winner)
    sampler = next((series for series in standing.ranked if series.role != "control"), winner)
    if sampler is not winner:
        remarks.append(f"Leaving out the controls: {sampler.label}, {figure(sampler)}.")
    if standing.close:
        remarks.append(f"Cannot be told from it: {', '.join(s.label for s in standing.close)}.")
    name = wording.with_failures(wording.with_role(winner), winner)
    return Answer(question, name, figure(winner), remarks, *_settings(winner))


def _settings(series: Series) -> tuple[list[str], list[str]]:
    """The method's own, and those that it shares with the others."""
    params = json.loads(series.first["params"] or "{}")
    typed = {key: f"{key}={series.settings[key]}" for key in params}
    own = [text for key, text in typed.items() if key not in series.shared_settings]
    return own, [text for text in typed.values() if text not in own]
