"""The paper's claims beside what was measured, each with a verdict from a fixed rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from bench.results import wording
from bench.results.groups import Comparison, Series
from bench.results.ranking import Ranking
from bench.results.read import Results
from bench.results.sweeps import Line, detail
from bench.results.warnings import FEW_SEEDS, SEPARATOR

HOLDS, FAILS, NOT_MEASURED = "holds", "does not hold", "not measured"
NO_VERDICT = "no verdict"
NEEDS_GPU = "not measured on a GPU"
ON_SYNTHETIC = "on this synthetic graph"

# A share may miss the paper's by this much and still be "about" it.
SHARE_SLACK = 0.05
# The largest gap to the best baseline that the paper itself calls close.
SCORE_SLACK = 0.01
# One step to a larger size may raise the error by this factor, as noise does.
ERROR_SLACK = 1.1
_ROUNDING = 1e-9
# Claims are checked for at most this many variants of the paper's method, the best on validation.
_MOST_VARIANTS = 8


@cache
def paper() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("paper.yaml").read_bytes())


def published_scores(comparison: Comparison) -> dict[str, Any] | None:
    """The column of the paper's Table 1 that has this dataset, task, split and metric."""
    row = comparison.first
    if row["synthetic"] or row["random_features"]:
        return None
    keys = ("dataset", "task", "split", "metric")
    return next((c for c in paper()["scores"] if all(c[key] == row[key] for key in keys)), None)


@dataclass(frozen=True)
class Claim:
    text: str
    measured: str
    verdict: str


@dataclass(frozen=True)
class ClaimInputs:
    """One series of the paper's method, and its rivals with the same shared settings."""

    ranking: Ranking
    proposed: Series
    rivals: list[Series]

    @property
    def all_baselines(self) -> list[Series]:
        return [series for series in self.rivals if series.role == "baseline" and series.finished]

    @property
    def baselines(self) -> list[Series]:
        """The baselines that are ranked by time.

        If none is, it is all of them: they give a measurement, but no verdict.
        """
        everyone = self.all_baselines
        return [s for s in everyone if not self.ranking.exclusions(s, "time")] or everyone

    @property
    def why_not_compared(self) -> str:
        """Why the paper's method cannot be set against the baselines, if it cannot."""
        if not self.proposed.finished:
            return f"{self.proposed.label}: {self.proposed.failures}"
        return "" if self.baselines else "no baseline ended well with the same settings"


@dataclass(frozen=True)
class TimeCut:
    """The share of the baselines' time to target that a series saves, averaged over them."""

    text: str
    share: float | None = None  # minus infinity if the series misses the target
    baselines: Sequence[Series] = ()


def claim_inputs(ranking: Ranking) -> list[ClaimInputs]:
    """The inputs for each variant of the paper's method in a comparison.

    Each rival method counts once. Its variant is chosen by having run on the same harness, then by
    being ranked, and then by its validation score.
    """

    def rivals(like: Series) -> list[Series]:
        def rank(series: Series) -> tuple[bool, bool, float]:
            usable = series.finished and not ranking.mark(series)
            score = series.mean("valid_score") if series.finished else -1
            return _harness_version(series) == _harness_version(like), usable, score

        chosen: dict[str, Series] = {}
        for series in ranking.comparison.series:
            if series.shared_settings == like.shared_settings and series.method != like.method:
                chosen[series.method] = max(chosen.get(series.method, series), series, key=rank)
        return list(chosen.values())

    variants = [s for s in ranking.comparison.series if s.method == paper()["method"]]
    if len(variants) > _MOST_VARIANTS:
        variants = [s for s in ranking.by_score.measured if s in variants][:_MOST_VARIANTS]
    return [ClaimInputs(ranking, series, rivals(series)) for series in variants]


def check_against_baselines(inputs: ClaimInputs) -> list[Claim]:
    cuts = [_check_time_cut(inputs, kind) for kind in ("training", "sampling")]
    return [*cuts, _check_sampling_share(inputs), check_accuracy(inputs)]


def check_sizes(line: Line | None, results: Results) -> list[Claim]:
    """Check the two claims about the number of measurements M, from a sweep of it."""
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
            holds = steady and sign * (last - first) > _ROUNDING
            ranking = Ranking(line.comparison, results, None)
            verdict = _accuracy_verdict(ranking, [points[m] for m in values], holds)
        claims.append(Claim(f"{text} ({line.fixed})" if line.fixed else text, measured, verdict))
    return claims


def time_cut(series: Series, inputs: ClaimInputs, kind: str) -> TimeCut:
    """What `series` saves of the baselines' median `training` or `sampling` time to the target."""
    times = inputs.ranking.times
    if inputs.ranking.target is None:
        return TimeCut("no target")
    columns = ["total"] if kind == "training" else ["prepare_s", "sampling_s"]
    medians = {
        each: times[each].seeds[columns].sum(axis=1, skipna=False).median(skipna=False)
        for each in (series, *inputs.baselines)
        if each in times
    }
    if len(medians) <= len(inputs.baselines) or any(map(math.isnan, medians.values())):
        return TimeCut("no validation curves")
    # A baseline that misses the target would count as a cut of 100%, however slow `series` is.
    reaching = [each for each in inputs.baselines if 0 < medians[each] < math.inf]
    if not reaching:
        return TimeCut("no baseline reached the target")
    if math.isinf(medians[series]):
        return TimeCut("did not reach the target", -math.inf, reaching)
    share = fmean(1 - medians[series] / medians[each] for each in reaching)
    return TimeCut(
        f"{wording.percent(abs(share))} {'more' if share < 0 else 'less'}", share, reaching
    )


def _harness_version(series: Series) -> str:
    """The harness's version and hash: `code` without its last part, which is the method's."""
    return series.first["code"].rpartition("-")[0]


def _check_time_cut(inputs: ClaimInputs, kind: str) -> Claim:
    published = paper()[f"{kind}_time_cut"][inputs.proposed.first["task"]]
    text = f"About {published:.0%} less {kind} time than the baselines on average"
    cut = (
        TimeCut(inputs.why_not_compared)
        if inputs.why_not_compared
        else time_cut(inputs.proposed, inputs, kind)
    )
    if cut.share is None:
        return Claim(text, cut.text, NOT_MEASURED)
    count, missed = len(cut.baselines), len(inputs.baselines) - len(cut.baselines)
    link = ", unlike" if math.isinf(cut.share) else " than"
    measured = f"{cut.text}{link} {wording.counted(count, 'baseline')}"
    if missed:
        measured += f"; {missed} more missed the target"
    holds = cut.share >= published - SHARE_SLACK - _ROUNDING
    return Claim(text, measured, _time_verdict(inputs, [inputs.proposed, *cut.baselines], holds))


def _check_sampling_share(inputs: ClaimInputs) -> Claim:
    low, high = paper()["sampling_share"]
    text = f"Sampling takes {low:.0%} to {high:.0%} of a baseline's time"
    baselines = sorted(inputs.baselines, key=lambda series: series.sampling_share)
    if not baselines:
        return Claim(text, "no baseline ended well", NOT_MEASURED)
    inside = sum(low - SHARE_SLACK <= s.sampling_share <= high + SHARE_SLACK for s in baselines)
    ends = dict.fromkeys((baselines[0], baselines[-1]))
    span = " to ".join(f"{wording.percent(s.sampling_share)} ({s.label})" for s in ends)
    measured = f"{span}; {inside} of {len(baselines)} about in that range"
    return Claim(text, measured, _time_verdict(inputs, baselines, inside == len(baselines)))


def check_accuracy(inputs: ClaimInputs) -> Claim:
    """Check the claim that the paper's method is about as accurate as the best baseline."""
    text = "Accuracy on a par with the best baseline"
    if inputs.why_not_compared:
        return Claim(text, inputs.why_not_compared, NOT_MEASURED)
    # Passing over a best one that is not ranked would lower the bar.
    best = max(inputs.all_baselines, key=lambda series: series.mean("valid_score"))
    gap = inputs.proposed.mean("test_score") - best.mean("test_score")
    proposed, rival = (wording.with_failures(wording.score(s), s) for s in (inputs.proposed, best))
    measured = f"{proposed} against {rival} ({best.label}): {100 * gap:+.1f} points"
    measured += wording.within(inputs.ranking.time_budget)
    holds = gap >= -SCORE_SLACK - _ROUNDING
    return Claim(text, measured, _accuracy_verdict(inputs.ranking, [inputs.proposed, best], holds))


def _time_verdict(inputs: ClaimInputs, used: Sequence[Series], holds: bool) -> str:
    ranking = inputs.ranking
    return NEEDS_GPU if ranking.comparison.on_cpu else _verdict(ranking, "time", used, holds)


def _accuracy_verdict(ranking: Ranking, used: Sequence[Series], holds: bool) -> str:
    verdict = _verdict(ranking, "score", used, holds)
    is_synthetic = ranking.comparison.first["synthetic"]
    return f"{verdict} {ON_SYNTHETIC}" if is_synthetic and verdict in (HOLDS, FAILS) else verdict


def _verdict(ranking: Ranking, measure: str, used: Sequence[Series], holds: bool) -> str:
    exclusions = [warning for series in used for warning in ranking.exclusions(series, measure)]
    exclusions += [FEW_SEEDS for series in used if FEW_SEEDS in ranking.warnings[series]]
    if exclusions:
        return f"{NO_VERDICT}: {SEPARATOR.join(dict.fromkeys(exclusions))}"
    return HOLDS if holds else FAILS
