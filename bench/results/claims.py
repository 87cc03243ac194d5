"""The paper's claims beside what was measured, each with a verdict from a fixed rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from bench.results import wording
from bench.results.groups import Comparison, Series
from bench.results.paper import paper
from bench.results.scores import most_accurate
from bench.results.sweeps import Line, detail

HOLDS, FAILS, NOT_MEASURED = "holds", "does not hold", "not measured"
NEEDS_GPU = "not measured on a GPU"
NEEDS_REAL_GRAPH = "not measured on a real graph"

# A share may miss the paper's by this much and still be "about" it.
SHARE_SLACK = 0.05
# The largest gap to the best baseline that the paper itself calls close.
SCORE_SLACK = 0.01
# One step to a larger size may raise the error by this factor, as noise does.
ERROR_SLACK = 1.1
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Claim:
    text: str
    measured: str
    verdict: str


@dataclass(frozen=True)
class Contest:
    """The paper's method, and those run with the same model, task and stopping rule."""

    comparison: Comparison
    own: Series | None
    rivals: list[Series]

    def having(self, role: str) -> list[Series]:
        return [series for series in self.rivals if series.role == role and series.finished]

    @property
    def lacking(self) -> str:
        """Why the paper's method cannot be set against the baselines, if it cannot."""
        if self.own is None:
            return f"no run of {paper()['method']}"
        if not self.own.finished:
            return f"{self.own.label}: {self.own.failures}"
        return "" if self.having("baseline") else "no baseline ended well with the same settings"


def contests(comparison: Comparison) -> list[Contest]:
    """One for each variant of the paper's method. Of a rival's variants, validation picks one."""

    def rivals(like: Series | None) -> list[Series]:
        def rank(series: Series) -> tuple[bool, float]:
            current = like is None or _harness(series) == _harness(like)
            return current, series.mean("valid_score") if series.finished else -1

        chosen: dict[str, Series] = {}
        for series in comparison.series:
            fair = like is None or series.shared_settings == like.shared_settings
            if fair and series.method != paper()["method"]:
                chosen[series.method] = max(chosen.get(series.method, series), series, key=rank)
        return list(chosen.values())

    own = [series for series in comparison.series if series.method == paper()["method"]]
    variants: Sequence[Series | None] = own or [None]
    return [Contest(comparison, series, rivals(series)) for series in variants]


def check_contest(contest: Contest) -> list[Claim]:
    task = contest.comparison.first["task"]
    return [
        _time_cut(contest, "training", "time_to_best_s", paper()["training_time_cut"][task]),
        _time_cut(contest, "sampling", "all_sampling_s", paper()["sampling_time_cut"][task]),
        _sampling_share(contest),
        _on_a_par(contest),
    ]


def check_sizes(line: Line | None) -> list[Claim]:
    """The two claims about M, from a sweep of it."""
    texts = "Accuracy rises with M", "Reconstruction error falls with M"
    if line is None:
        return [
            Claim(text, f"no sweep of {paper()['size_setting']}", NOT_MEASURED) for text in texts
        ]
    points = dict(zip(line.values, line.points, strict=True))
    scores = {m: s.mean("test_score") for m, s in points.items() if s.finished}
    errors = {m: e.mean() for m, s in points.items() if len(e := detail(s, "relative_error"))}
    rises = all(b >= a - SCORE_SLACK - _ROUNDING for a, b in pairwise(scores.values()))
    falls = all(b <= a * ERROR_SLACK for a, b in pairwise(errors.values()))
    claims = []
    for text, values, steady, sign in ((texts[0], scores, rises, 1), (texts[1], errors, falls, -1)):
        cells = (
            f"{m}: " + (wording.with_failures(f"{values[m]:.3f}", s) if m in values else s.failures)
            for m, s in points.items()
            if m in values or s.failures
        )
        measured = ", ".join(cells) or "not reported"
        verdict = NOT_MEASURED
        if len(values) > 1:
            first, *_, last = values.values()
            verdict = _on_accuracy(line.comparison, steady and sign * (last - first) > _ROUNDING)
        claims.append(Claim(text + f" ({line.fixed})" * bool(line.fixed), measured, verdict))
    return claims


def mean_cut(series: Series, baselines: list[Series], column: str) -> float:
    """The mean over the baselines of the share of that baseline's time which `series` saves."""
    times = [baseline.mean(column) for baseline in baselines]
    return fmean(1 - series.mean(column) / (time or float("nan")) for time in times)


def spell_cut(cut: float) -> str:
    return f"{wording.percent(abs(cut))} {'more' if cut < 0 else 'less'}"


def _harness(series: Series) -> str:
    """`code` without its last part, which is the method's own."""
    return series.first["code"].rpartition("-")[0]


def _time_cut(contest: Contest, kind: str, column: str, published: float) -> Claim:
    text = f"About {published:.0%} less {kind} time than the baselines on average"
    if contest.own is None or contest.lacking:
        return Claim(text, contest.lacking, NOT_MEASURED)
    baselines = contest.having("baseline")
    cut = mean_cut(contest.own, baselines, column)
    measured = f"{spell_cut(cut)} than {len(baselines)} baseline{'s' * (len(baselines) > 1)}"
    return Claim(text, measured, _on_time(contest, cut >= published - SHARE_SLACK - _ROUNDING))


def _sampling_share(contest: Contest) -> Claim:
    low, high = paper()["sampling_share"]
    text = f"Sampling takes {low:.0%} to {high:.0%} of a baseline's time"
    baselines = sorted(contest.having("baseline"), key=lambda series: series.sampling_share)
    if not baselines:
        return Claim(text, "no baseline ended well", NOT_MEASURED)
    inside = sum(low - SHARE_SLACK <= s.sampling_share <= high + SHARE_SLACK for s in baselines)
    ends = dict.fromkeys((baselines[0], baselines[-1]))
    span = " to ".join(f"{wording.percent(s.sampling_share)} ({s.label})" for s in ends)
    measured = f"{span}; {inside} of {len(baselines)} about in that range"
    return Claim(text, measured, _on_time(contest, inside == len(baselines)))


def _on_a_par(contest: Contest) -> Claim:
    text = "Accuracy on a par with the best baseline"
    if contest.own is None or contest.lacking:
        return Claim(text, contest.lacking, NOT_MEASURED)
    best = most_accurate(contest.having("baseline"))
    gap = contest.own.mean("test_score") - best.mean("test_score")
    own, rival = (wording.with_failures(wording.score(s), s) for s in (contest.own, best))
    measured = f"{own} against {rival} ({best.label}): {100 * gap:+.1f} points"
    return Claim(text, measured, _on_accuracy(contest.comparison, gap >= -SCORE_SLACK - _ROUNDING))


def _on_time(contest: Contest, holds: bool) -> str:
    return NEEDS_GPU if contest.comparison.on_cpu else HOLDS if holds else FAILS


def _on_accuracy(comparison: Comparison, holds: bool) -> str:
    return NEEDS_REAL_GRAPH if comparison.first["synthetic"] else HOLDS if holds else FAILS
