"""The short answer of a comparison (fastest, most accurate, least memory), and its printing."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rich.console import Console
from rich.text import Text

from bench.report.scores import some, summary_table
from bench.results import wording
from bench.results.claims import claim_inputs, on_a_par
from bench.results.groups import Series, compare
from bench.results.ranking import Leaderboard, Ranking
from bench.results.read import Source, as_results
from bench.results.target import NO_TARGET, find_target
from bench.results.warnings import MIN_SEEDS, SEPARATOR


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
        scores = f"{wording.score(series)}, validation {series.mean('valid_score'):.3f}"
        return f"test {metric} {scores}{wording.within(ranking.seconds)}"

    def megabytes(series: Series) -> str:
        peak = f"{wording.number(series.mean(memory.column))} MB peak {memory.name}"
        if memory.evaluation is None:
            return f"{peak}, evaluation included"
        return f"{peak} in training, {wording.number(series.mean(memory.evaluation))} in evaluation"

    accurate = _answer("Most accurate", ranking, "score", score)
    return [_fastest(ranking), accurate, _answer("Least memory", ranking, "memory", megabytes)]


def verdicts(ranking: Ranking) -> list[str]:
    """The verdict on the paper's claim about accuracy, if its method ran beside a baseline."""
    found = [inputs for inputs in claim_inputs(ranking) if not inputs.lacking]
    best = sorted(found, key=lambda inputs: -inputs.own.mean("valid_score"))[:1]
    claims = ((inputs.own.label, on_a_par(inputs)) for inputs in best)
    return [f"{n} on a par with the best baseline: {c.verdict}, {c.measured}." for n, c in claims]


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
        high, low = (wording.number(ranking.times[series].at_median[c]) for c in ("total", "low"))
        return f"{high} s to {goal} (not before {low} s)"

    baselines = [s for s in ranking.times if s.role == "baseline" and s.finished]
    if baselines:
        reached = sum(series in ranking.by_time.measured for series in baselines)
        left_out.insert(0, f"Baselines that reached it: {reached} of {len(baselines)}.")
    answer = _answer(question, ranking, "time", seconds)
    return replace(answer, remarks=answer.remarks + left_out)


def _answer(
    question: str, ranking: Ranking, measure: str, figure: Callable[[Series], str]
) -> Answer:
    leaders = {"time": ranking.by_time, "score": ranking.by_score}.get(measure, ranking.by_memory)
    if not leaders.measured:
        return Answer(question, "not measured")
    best, winner = leaders.measured[0], leaders.winner
    unranked = f"{best.label} ({SEPARATOR.join(ranking.doubts(best, measure))}), {figure(best)}."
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
    own = {series.label: _settings(series, shared=False) for series in (winner, sampler)}
    return Answer(question, name, figure(winner), remarks, own, _settings(winner, shared=True))


def _how_sure(leaders: Leaderboard) -> str:
    count = min(len(series.ok) for series in leaders.ranked)
    seeds = f"{count} seed{'s' * (count > 1)}"
    if len(leaders.ranked) == 1:
        return "No other method is ranked."
    if count < MIN_SEEDS:
        return f"Not sure: that is on {seeds}, and a test takes {MIN_SEEDS}."
    behind = some([series for series in leaders.close if series not in leaders.ties])
    if leaders.ties:
        more = f" It led {behind} on every seed, which {seeds} cannot prove." if behind else ""
        return f"Not sure: it ties with {some(leaders.ties)}.{more}"
    if behind:
        return f"Fairly sure: it led on every seed, but {seeds} cannot prove that against {behind}."
    return f"Sure: no method ties with it on {seeds} (paired tests, at 95%)."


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
            for line in verdicts(ranking):
                console.print(Text(line))
