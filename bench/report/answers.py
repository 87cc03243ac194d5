"""The short answer of a comparison (fastest, most accurate, least memory), and its printing."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rich.console import Console
from rich.text import Text

from bench.report.scores import list_labels, summary_table
from bench.results import wording
from bench.results.claims import check_accuracy, claim_inputs
from bench.results.groups import Series, compare
from bench.results.ranking import Leaderboard, Ranking
from bench.results.read import Source, as_results
from bench.results.target import NO_TARGET, find_target
from bench.results.warnings import MIN_SEEDS, SEPARATOR


@dataclass(frozen=True)
class Answer:
    """Who wins on one question, with the measurement (`figure`) and what qualifies it."""

    question: str
    winner: str
    figure: str = ""
    remarks: list[str] = field(default_factory=list)
    # Settings as `--set` takes them. `method_settings` has the winner's under its label, and
    # also the best sampler's if a control wins.
    method_settings: dict[str, list[str]] = field(default_factory=dict)
    shared_settings: list[str] = field(default_factory=list)


def answers(ranking: Ranking) -> list[Answer]:
    """The fastest, the most accurate and the least memory, in that order."""
    metric, memory = ranking.comparison.metric, ranking.comparison.memory

    def score(series: Series) -> str:
        scores = f"{wording.score(series)}, validation {series.mean('valid_score'):.3f}"
        return f"test {metric} {scores}{wording.within(ranking.time_budget)}"

    def megabytes(series: Series) -> str:
        peak = f"{wording.number(series.mean(memory.column))} MB peak {memory.name}"
        if memory.evaluation is None:
            return f"{peak}, evaluation included"
        return f"{peak} in training, {wording.number(series.mean(memory.evaluation))} in evaluation"

    accurate = _answer("Most accurate", ranking, "score", score)
    return [_fastest(ranking), accurate, _answer("Least memory", ranking, "memory", megabytes)]


def verdicts(ranking: Ranking) -> list[str]:
    """The verdict on the paper's claim about accuracy, if its method ran beside a baseline."""
    compared = [inputs for inputs in claim_inputs(ranking) if not inputs.why_not_compared]
    if not compared:
        return []
    best = max(compared, key=lambda inputs: inputs.proposed.mean("valid_score"))
    name, claim = best.proposed.label, check_accuracy(best)
    return [f"{name} on a par with the best baseline: {claim.verdict}, {claim.measured}."]


def _fastest(ranking: Ranking) -> Answer:
    question = "Fastest to target"
    if ranking.target is None:
        return Answer(question, "not measured", remarks=[NO_TARGET])
    goal = f"validation {ranking.comparison.metric} {ranking.target.score:.3f}"
    unknown = [s.label for s in ranking.comparison.finished if s not in ranking.times]
    remarks = [f"Left out for want of epochs.csv: {', '.join(unknown)}."] if unknown else []
    if not ranking.by_time.measured and any(series.finished for series in ranking.times):
        return Answer(question, "not reached", goal, remarks)

    def seconds(series: Series) -> str:
        high, low = (wording.number(ranking.times[series].at_median[c]) for c in ("total", "low"))
        return f"{high} s to {goal} (not before {low} s)"

    baselines = [s for s in ranking.times if s.role == "baseline" and s.finished]
    if baselines:
        reached = sum(series in ranking.by_time.measured for series in baselines)
        remarks.insert(0, f"Baselines that reached it: {reached} of {len(baselines)}.")
    answer = _answer(question, ranking, "time", seconds)
    return replace(answer, remarks=answer.remarks + remarks)


def _answer(
    question: str, ranking: Ranking, measure: str, figure: Callable[[Series], str]
) -> Answer:
    leaders = {"time": ranking.by_time, "score": ranking.by_score}.get(measure, ranking.by_memory)
    if not leaders.measured:
        return Answer(question, "not measured")
    best, winner = leaders.measured[0], leaders.winner
    reasons = SEPARATOR.join(ranking.exclusions(best, measure))
    unranked = f"{best.label} ({reasons}), {figure(best)}."
    if winner is None:
        why = "every method with a figure has a warning that bears on it"
        return Answer(question, "no winner", why, [f"Best measured: {unranked}"])
    remarks = [] if measure == "memory" else [_how_sure(leaders)]
    if best is not winner:
        remarks.append(f"Ahead, but not ranked: {unranked}")
    sampler = next((series for series in leaders.ranked if series.role != "control"), winner)
    if sampler is not winner:
        remarks.append(f"Leaving out the controls: {sampler.label}, {figure(sampler)}.")
    name = wording.with_failures(wording.with_role(winner), winner)
    settings = {series.label: _settings(series, shared=False) for series in (winner, sampler)}
    return Answer(question, name, figure(winner), remarks, settings, _settings(winner, shared=True))


def _how_sure(leaders: Leaderboard) -> str:
    """A sentence on how sure the winner's lead is."""
    count = min(len(series.ok) for series in leaders.ranked)
    seeds = wording.counted(count, "seed")
    if len(leaders.ranked) == 1:
        return "No other method is ranked."
    if count < MIN_SEEDS:
        return f"Not sure: that is on {seeds}, and a test takes {MIN_SEEDS}."
    behind = list_labels([series for series in leaders.close if series not in leaders.ties])
    if leaders.ties:
        more = f" It led {behind} on every seed, which {seeds} cannot prove." if behind else ""
        return f"Not sure: it ties with {list_labels(leaders.ties)}.{more}"
    if behind:
        return f"Fairly sure: it led on every seed, but {seeds} cannot prove that against {behind}."
    return f"Sure: no method ties with it on {seeds} (paired tests, at 95%)."


def _settings(series: Series, shared: bool) -> list[str]:
    """A series' shared settings, or else its method's own, each as `key=value`."""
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
            for line in verdicts(ranking):
                console.print(Text(line))
