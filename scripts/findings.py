"""Writes the README's figure, and its and the findings' tables, from results/739a204.

Each table stands between `<!-- NAME -->` and `<!-- end -->`, where NAME is a key of TABLES.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import pandas as pd

import bench
from bench.results import wording
from bench.results.claims import check_against_baselines, check_sizes, claim_inputs
from bench.results.groups import Series
from bench.results.ranking import Ranking, rank
from bench.results.read import Results, read_results
from bench.results.sweeps import sweep_lines

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "results" / "739a204"
PAGES = (ROOT / "README.md", ROOT / "docs" / "findings.md")
LARGE = ("wordnet", "arxiv-tape", "gnn-re")
REDDIT = "synthetic-reddit"
Row = Sequence[str]


@cache
def results() -> Results:
    return read_results(REFERENCE)


@cache
def rankings(dataset: str) -> list[Ranking]:
    return [each for each in rank(results()) if each.comparison.first["dataset"] == dataset]


def by_method(ranking: Ranking) -> dict[str, Series]:
    return {series.method: series for series in ranking.comparison.series}


def baselines(ranking: Ranking) -> list[Series]:
    return [series for series in ranking.comparison.finished if series.role == "baseline"]


def decimals(time: float) -> int:
    return 1 if time >= 1 else 2


def to_target(ranking: Ranking, series: Series) -> float:
    """The median seconds to the target, rounded so that runs that hit at one validation tie."""
    median = ranking.times[series].median
    return round(median, decimals(median))


def seconds(ranking: Ranking, series: Series) -> str:
    time = to_target(ranking, series)
    return "missed" if math.isinf(time) else f"{time:.{decimals(time)}f}"


def score(ranking: Ranking, series: Series) -> str:
    return wording.score(series) + ranking.mark(series)


def time_and_score(ranking: Ranking, series: Series) -> str:
    return f"{seconds(ranking, series)}, {series.mean('test_score'):.3f}{ranking.mark(series)}"


def goal(ranking: Ranking) -> str:
    assert ranking.target is not None
    return f"{ranking.target.score:g}"


def table(header: Row, rows: Iterable[Row]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def side_by_side(panels: dict[str, Ranking]) -> str:
    """A row for each method, with its time to the target and its test score in each panel."""
    header, rows = ["Method"], {}
    for title, ranking in panels.items():
        header += [f"{title}: seconds to {goal(ranking)}", f"Test {ranking.comparison.metric}"]
    members = [series for ranking in panels.values() for series in ranking.comparison.series]
    for member in sorted(members, key=lambda series: series.first["order"]):
        row = rows[member.method] = [wording.with_role(member)]
        for ranking in panels.values():
            series = by_method(ranking).get(member.method)
            row += [seconds(ranking, series), score(ranking, series)] if series else ["", ""]
    return table(header, rows.values())


def large() -> str:
    """The table of every method on the large real graphs."""
    return side_by_side({f"`{name}`": rankings(name)[0] for name in LARGE})


def deep() -> str:
    """The table of every method with each deep model on Minesweeper."""
    panels = {r.comparison.series[0].settings["model"]: r for r in rankings("minesweeper")}
    return side_by_side({f"`{model}`": panels[model] for model in ("gcn", "sage", "gat")})


def others() -> str:
    """The table of every method on PubMed's links and on Cora."""
    return side_by_side({"PubMed's links": rankings("pubmed")[0], "Cora": rankings("cora")[0]})


def headline() -> str:
    """The README's table: the first baselines to the target, beside YOSO and two controls."""
    rows = []
    for name in LARGE:
        (ranking,) = rankings(name)
        first = min(to_target(ranking, series) for series in baselines(ranking))
        quickest = [s for s in baselines(ranking) if to_target(ranking, s) == first]
        beside = [by_method(ranking)[key] for key in ("yoso", "full-batch", "mlp")]
        rows.append(
            [
                f"`{name}`, {ranking.comparison.metric} {goal(ranking)}",
                "<br>".join(f"{s.label}: {time_and_score(ranking, s)}" for s in quickest),
                *(time_and_score(ranking, series) for series in beside),
            ]
        )
    header = ["Graph and target", "First baselines to reach it"]
    return table([*header, "YOSO", "No sampling", "No graph (MLP)"], rows)


def against_dgl() -> str:
    """The README's sentence on how much longer GraphSAGE takes with DGL's sampler."""
    ratios = []
    for name in LARGE:
        (ranking,) = rankings(name)
        ours, theirs = (by_method(ranking)[key] for key in ("graphsage", "graphsage-dgl"))
        ratios.append(to_target(ranking, theirs) / to_target(ranking, ours))
    serial = by_method(reddit()["serial"])
    whole = serial["graphsage-dgl"].mean("total_s") / serial["graphsage"].mean("total_s")
    version = re.search(r'"dgl": "([^"]+)"', serial["graphsage-dgl"].first["versions"])
    assert version is not None
    return (
        f"With the sampler of DGL {version[1]} in place of ours, GraphSAGE takes {min(ratios):.1f} "
        f"to {max(ratios):.1f} times as long to these targets,\nand {whole:.1f} times as long for "
        "two epochs of a synthetic graph of Reddit's size.\n"
    )


def implementation() -> str:
    """The table of our samplers beside DGL's."""
    rows = []
    for method in ("graphsage", "cluster-gcn", "graphsaint-rw"):
        for name in LARGE:
            (ranking,) = rankings(name)
            pair = by_method(ranking)[method], by_method(ranking)[f"{method}-dgl"]
            ours, theirs = (to_target(ranking, series) for series in pair)
            rest = [to_target(ranking, s) for s in baselines(ranking) if s.method != method]
            places = (
                str(1 + sum(other < time for other in rest)) if math.isfinite(time) else "missed"
                for time in (ours, theirs)
            )
            rows.append(
                [
                    pair[0].label if name == LARGE[0] else "",
                    f"`{name}`",
                    ", ".join(seconds(ranking, series) for series in pair),
                    f"{theirs / ours:.1f}" if math.isfinite(ours + theirs) else "",
                    ", ".join(places),
                    ", ".join(wording.percent(series.sampling_share) for series in pair),
                ]
            )
    header = ["Method", "Graph", "Seconds to the target: ours, DGL's", "Ratio"]
    return table([*header, "Place among the baselines", "Sampling share"], rows)


def reddit() -> dict[str, Ranking]:
    """The rankings of the synthetic Reddit, by pipeline."""
    return {each.comparison.first["pipeline"]: each for each in rankings(REDDIT)}


def pipeline() -> str:
    """The table of serial and overlapped wall times on the synthetic Reddit."""
    serial, overlapped = (by_method(reddit()[key]) for key in ("serial", "overlap"))
    rows = [
        [
            series.label,
            f"{series.mean('prepare_s'):.1f}",
            wording.percent(series.sampling_share),
            f"{series.mean('wall_s'):.1f}",
            f"{overlapped[method].mean('wall_s'):.1f}" if method in overlapped else "",
        ]
        for method, series in serial.items()
    ]
    return table(
        ["Method", "Preparation (s)", "Sampling share", "Serial (s)", "Overlapped (s)"], rows
    )


def tuning() -> str:
    """The table of what tuning gained over the baselines' defaults."""
    rows = []
    for name in LARGE:
        trials = pd.concat(
            map(pd.read_csv, sorted(REFERENCE.glob(f"{name}/*/tuning/*/trials.csv")))
        )
        names = {series.method: series.label for series in baselines(rankings(name)[0])}
        trials = trials[trials["method"].isin(names)].set_index("method")
        default, chosen = trials[trials["number"] == 1], trials[trials["chosen"]]
        gain = 100 * (chosen["valid_score"] - default["valid_score"])
        before, after = (
            t["valid_score"].rank(ascending=False, method="min") for t in (default, chosen)
        )
        rows.append(
            [
                f"`{name}`",
                f"{(chosen['number'] > 1).sum()} of {len(chosen)}",
                f"{gain.median():+.1f}",
                f"{gain.max():+.1f} ({names[gain.idxmax()]})",
                f"{(after - before).abs().max():.0f}",
            ]
        )
    header = ["Graph", "Baselines that left their defaults", "Median gain (points)", "Largest gain"]
    return table([*header, "Largest change of place"], rows)


def claims() -> str:
    """The table of the paper's claims, with a verdict for each graph."""
    checked = {
        name: check_against_baselines(claim_inputs(rankings(name)[0])[0])
        for name in (*LARGE, "pubmed")
    }
    rows = [
        [claim.text, f"`{name}`", claim.measured, claim.verdict]
        for same in zip(*checked.values(), strict=True)
        for name, claim in zip(checked, same, strict=True)
    ]
    for line in sweep_lines(results(), along="yoso.measurements"):
        rows += [
            [claim.text, "`cora`", claim.measured, claim.verdict]
            for claim in check_sizes(line, results())
        ]
    for above, row in reversed(list(pairwise(rows))):
        if row[0] == above[0]:  # a claim is named only in its first row
            row[0] = ""
    return table(["The paper's claim", "Graph", "Measured", "Verdict"], rows)


def machine() -> str:
    runs = results().runs
    (hardware,) = runs["hardware"].unique()
    finished = (runs["status"] == "ok").sum()
    return f"Of {len(runs)} runs on one machine ({hardware}), {finished} ended well.\n"


TABLES: dict[str, Callable[[], str]] = {
    make.__name__: make
    for make in (
        *(headline, against_dgl, machine, large, deep, others),
        *(implementation, pipeline, tuning, claims),
    )
}


def filled(text: str) -> str:
    """A page's text with each marked table written afresh."""
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n{TABLES[match[1]]()}<!-- end -->",
        text,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    bench.figure1(REFERENCE / "wordnet").savefig(ROOT / "docs" / "headline.png", dpi=130)
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
