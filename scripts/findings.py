"""Writes the findings' figures, and their and the README's tables, from results/reference.

Each table stands between `<!-- NAME -->` and `<!-- end -->`, where NAME is a key of TABLES.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

import bench
from bench.report.style import as_png
from bench.results import wording
from bench.results.claims import check_accuracy, check_sizes, claim_inputs, time_cut
from bench.results.groups import Series
from bench.results.ranking import Ranking, rank, time_differences
from bench.results.read import Results, read_results
from bench.results.sweeps import sweep_lines
from bench.results.warnings import IMPROVING

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "results" / "reference"
PLOTS = ROOT / "plots" / "reference"
PAGES = (ROOT / "README.md", ROOT / "docs" / "findings.md")
Row = Sequence[str]


class Race(NamedTuple):
    """One comparison of the study, by the settings that tell it from the others."""

    title: str
    kind: str
    dataset: str
    model: str = "gcn"
    features: str = "host"
    world_size: str = "1"


WORDNET = Race("`wordnet`", "Sparse, with many classes", "wordnet")
GNN_RE = Race("`gnn-re`", "Inductive", "gnn-re")
UNDIRECTED = Race("`arxiv-year`", "Neighbours differ in class", "arxiv-year")
DIRECTED = Race("`arxiv-year`, directed", "Direction matters", "arxiv-year", "rgcn")
UNTYPED = Race("`dblp`", "Small", "dblp")
TYPED = Race("`dblp`, typed", "Several types", "dblp", "rgcn")
LINKS = Race("`amazon-computers`", "Links", "amazon-computers")
DISK = Race("`wordnet`, from disk", "Features on disk", "wordnet", features="disk")
RANKS = Race("`wordnet`, two processes", "Several processes", "wordnet", world_size="2")
RACES = (WORDNET, GNN_RE, UNDIRECTED, DIRECTED, UNTYPED, TYPED, LINKS, DISK, RANKS)


@cache
def rows_of(*races: Race) -> Results:
    """The rows of some races, sweeps included."""
    wanted = {race[2:] for race in races}
    folders = [folder for key, folder in folders_by_settings().items() if key in wanted]
    return read_results(*folders)


@cache
def folders_by_settings() -> dict[tuple[str, ...], Path]:
    folders = {}
    for path in sorted(REFERENCE.glob("*/*/runs.csv")):
        series = read_results(path.parent).comparisons[0].series[0]
        settings = series.settings | {"dataset": series.first["dataset"]}
        folders[tuple(settings[key] for key in Race._fields[2:])] = path.parent
    return folders


@cache
def ranking(race: Race) -> Ranking:
    (only,) = rank(rows_of(race))
    return only


def by_method(race: Race) -> dict[str, Series]:
    return {series.method: series for series in ranking(race).comparison.series}


def baselines(race: Race) -> list[Series]:
    """The baselines, soonest at the target first."""
    found = [series for series in ranking(race).comparison.finished if series.role == "baseline"]
    return sorted(found, key=lambda series: ranking(race).times[series].median)


def most_accurate(race: Race) -> Series:
    return max(baselines(race), key=lambda series: series.mean("valid_score"))


def seconds(race: Race, series: Series) -> str:
    """The median time to the target, and how many seeds got there if only some did."""
    times = ranking(race).times[series]
    text = "missed" if math.isinf(times.median) else f"{times.median:.{1 + (times.median < 1)}f}"
    some = 0 < times.reached < len(times.seeds)
    return f"{text} ({times.reached}/{len(times.seeds)})" if some else text


def score(race: Race, series: Series) -> str:
    """The test score, with an arrow if a seed was still improving at its end."""
    return wording.score(series) + " ↑" * (IMPROVING in ranking(race).warnings[series])


def time_and_score(race: Race, series: Series) -> str:
    return f"{seconds(race, series)}, {series.mean('test_score'):.3f}"


def table(header: Row, rows: Iterable[Row]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def names(members: Iterable[Series]) -> str:
    return ", ".join(series.label for series in members) or "none"


def headline() -> str:
    """The README's table: the first baseline to the target and the most accurate, beside YOSO."""
    rows = []
    for race in (WORDNET, GNN_RE, UNDIRECTED, DIRECTED, TYPED, LINKS):
        leaders, yoso = (baselines(race)[0], most_accurate(race)), by_method(race).get("yoso")
        rows.append(
            [
                race.title,
                *(f"{series.label}: {time_and_score(race, series)}" for series in leaders),
                time_and_score(race, yoso) if yoso else "needs a plain GCN",
            ]
        )
    return table(["Graph", "First baseline to the target", "Most accurate baseline", "YOSO"], rows)


def first() -> str:
    """The table of each race's first baseline, its lead, and how sure that is."""
    rows = []
    for race in RACES:
        winner, second, *_ = members = baselines(race)
        times = {series: ranking(race).times[series] for series in members}
        tests = time_differences(winner, times)
        rows.append(
            [
                race.kind,
                race.title,
                f"**{winner.label}**, {seconds(race, winner)}",
                f"{times[second].median / times[winner].median:.1f}× ({second.label})",
                names(test.series for test in tests if not test.is_always_worse),
                f"{sum(test.significant for test in tests)} of {len(tests)}",
            ]
        )
    header = ["Kind", "Graph", "First, seconds", "Lead over the second"]
    return table([*header, "Not behind on every seed", "Behind at p < 0.05"], rows)


def side_by_side(*races: Race) -> str:
    """A row for each method, with its time to the target and its test score in each race."""
    header, rows = ["Method"], {}
    for race in races:
        target, metric = ranking(race).target.score, ranking(race).comparison.metric
        header += [f"{race.title}: seconds to {target:.3f}", f"Test {metric}"]
    members = [series for race in races for series in by_method(race).values()]
    for member in sorted(members, key=lambda series: series.first["order"]):
        row = rows[member.method] = [wording.with_role(member)]
        for race in races:
            series = by_method(race).get(member.method)
            row += [seconds(race, series), score(race, series)] if series else ["", ""]
    return table(header, rows.values())


def claims() -> str:
    """The table of the paper's claims that set YOSO against the baselines."""
    rows = []
    for race in (race for race in RACES if "yoso" in by_method(race)):
        (inputs,) = claim_inputs(ranking(race))
        cuts = (time_cut(inputs.proposed, inputs, kind).text for kind in ("training", "sampling"))
        shares = sorted(series.sampling_share for series in inputs.baselines)
        accuracy = check_accuracy(inputs)
        span = " to ".join(map(wording.percent, (shares[0], shares[-1])))
        gap = accuracy.measured.removesuffix(wording.within(ranking(race).time_budget))
        rows.append([race.title, gap, accuracy.verdict, *cuts, span])
    header = ["Graph", "Against the best baseline", "On a par?", "Training time", "Sampling time"]
    return table([*header, "Sampling's share of a baseline's run"], rows)


def sizes() -> str:
    """The table of the paper's claims about the number of measurements."""
    (line,) = sweep_lines(rows_of(WORDNET), along="yoso.measurements")
    checked = check_sizes(line, rows_of(WORDNET))
    return table(["Claim", "By M", "Verdict"], ([c.text, c.measured, c.verdict] for c in checked))


def races() -> str:
    """The table of how long each race's runs were, and how they ended."""
    rows = []
    for race in RACES:
        runs = rows_of(race).runs
        times = [ranking(race).times[series] for series in baselines(race)]
        allowed = (f"{seconds:.0f}" for seconds in runs["allowed_s"].agg(["min", "max"]))
        rows.append(
            [
                race.title,
                f"{(runs['status'] == 'ok').sum()} of {len(runs)}",
                " to ".join(dict.fromkeys(allowed)),
                f"{sum(t.reached for t in times)} of {sum(len(t.seeds) for t in times)}",
                str(runs["warnings"].str.contains(IMPROVING).sum()),
            ]
        )
    header = ["Graph", "Runs that ended well", "Seconds allowed", "Baselines' runs at the target"]
    return table([*header, "Runs still improving"], rows)


TABLES: dict[str, Callable[[], str]] = {
    **{make.__name__: make for make in (headline, first, claims, sizes, races)},
    "plain": lambda: side_by_side(WORDNET, GNN_RE, LINKS),
    "direction": lambda: side_by_side(UNDIRECTED, DIRECTED),
    "types": lambda: side_by_side(UNTYPED, TYPED),
    "machine": lambda: side_by_side(DISK, RANKS),
}


def figures() -> dict[str, Figure]:
    runs = rows_of(WORDNET).runs
    # The README's picture leaves out the two methods that propagate labels.
    plain = rows_of(WORDNET).only(runs["run_id"][~runs["method"].str.endswith("-smooth")])
    return {
        "wordnet": bench.figure1(plain),
        "direction": bench.figure2(rows_of(UNDIRECTED, DIRECTED)),
        "disk": bench.figure2(rows_of(DISK, RANKS)),
        "curves": bench.figure3(rows_of(WORDNET, LINKS)),
        "measurements": bench.figure4(rows_of(WORDNET)),
        "reconstruction": bench.figure5(rows_of(WORDNET)),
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
    for name, figure in figures().items():
        (PLOTS / f"{name}.png").write_bytes(as_png(figure))
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
