"""The short answer of a comparison: most accurate, fastest to the target, least memory."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.results import wording
from bench.results.groups import Comparison, Series
from bench.results.scores import standing
from bench.results.target import Race


@dataclass(frozen=True)
class Answer:
    question: str
    winner: str
    figure: str
    remarks: list[str]


def answers(comparison: Comparison, race: Race | None) -> list[Answer]:
    finished = comparison.finished
    by_score = sorted(finished, key=lambda series: -series.mean("test_score"))
    close = [series for series in by_score[1:] if any(standing(series, comparison))]
    accurate = _answer(
        "Most accurate", by_score, lambda s: f"test {comparison.metric} {wording.score(s)}", close
    )

    column, kind = comparison.memory
    measured = [series for series in finished if series.ok[column].notna().all()]
    by_memory = sorted(measured, key=lambda series: series.mean(column))
    lean = _answer(
        "Least memory", by_memory, lambda s: f"{wording.number(s.mean(column))} MB peak {kind}", []
    )
    return [accurate, _fastest(race), lean]


def _fastest(race: Race | None) -> Answer:
    question = "Fastest to target"
    if race is None:
        return _answer(question, [], str, [])
    goal = f"validation {race.comparison.metric} {race.target:.3f}"
    if not race.ranking:
        return Answer(question, "not reached", goal, [])
    medians = {arrival.series: arrival.median for arrival in race.ranking}
    close = [a.series for a in race.ranking[1:] if race.is_fastest(a) or race.close_to_fastest(a)]
    return _answer(
        question, list(medians), lambda s: f"{wording.number(medians[s])} s to {goal}", close
    )


def _answer(
    question: str, ranking: list[Series], figure: Callable[[Series], str], close: list[Series]
) -> Answer:
    if not ranking:
        return Answer(question, "not measured", "", [])
    winner, remarks = ranking[0], []
    sampler = next((series for series in ranking if series.role != "control"), winner)
    if sampler is not winner:
        remarks.append(f"Leaving out the controls: {sampler.label}, {figure(sampler)}.")
    if close:
        remarks.append(f"Cannot be told from it: {', '.join(series.label for series in close)}.")
    if len(winner.ok) == 1:
        remarks.append("One seed, so the lead may be chance.")
    name = wording.with_failures(wording.with_role(winner), winner)
    return Answer(question, name, figure(winner), remarks)
