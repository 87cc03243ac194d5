"""Grouping runs: the seeds of a method make a series, and series on one problem a comparison."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.config.settings import PER_METHOD
from bench.results.schema import (
    ADDED_SETTINGS,
    MACHINE_COLUMNS,
    NUMBER_COLUMNS,
    PROBLEM_COLUMNS,
    VARIANT_COLUMNS,
    clock_of,
)

_METRIC_NAMES = {
    "mrr": "MRR",
    "micro-f1": "Micro-F1",
    "macro-f1": "Macro-F1",
    "roc-auc": "ROC-AUC",
    "average-precision": "average precision",
}
_LONGEST_NAME = 100
# The columns that `identity` makes of `versions`. Core libraries divide comparisons, and the other
# libraries divide a method's series.
_CORE, _OTHERS = "core_libraries", "other_libraries"
# Stands for the value of a swept setting, so that the points of a sweep stay in one comparison.
SWEPT = "swept"
_MODEL_KEYS = ("model", "depth", "hidden", "norm", "residual", "heads", "dropout")


@dataclass(eq=False)
class Series:
    """The seeds of one method with one set of settings. Statistics cover those that ended well."""

    runs: pd.DataFrame
    rows: list[dict[str, Any]]  # `runs` as dicts, which are quicker to read one by one
    libraries: dict[str, str] = field(default_factory=dict)  # versions that vary in the method
    variant: str = ""  # the settings that tell it from the other series of its comparison
    _means: dict[str, float] = field(default_factory=dict, init=False)

    @property
    def first(self) -> dict[str, Any]:
        """The first seed's row, for the columns in which all seeds agree."""
        return self.rows[0]

    @property
    def method(self) -> str:
        return self.first["method"]

    @property
    def role(self) -> str:
        return self.first["role"]

    @property
    def is_overlapped(self) -> bool:
        return self.first["pipeline"] == "overlap"

    @property
    def clock(self) -> str:
        return clock_of(self.first)

    @property
    def name(self) -> str:
        return short_line(self.first["label"]) or short_line(self.method)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.variant})" if self.variant else self.name

    @cached_property
    def settings(self) -> dict[str, str]:
        """Every setting as `--set` takes it, with the versions of the code and `libraries`."""
        problem = {key: self.first[key] for key in ("protocol", "metric")}
        params = ADDED_SETTINGS | problem | json.loads(self.first["params"] or "{}")
        if (
            params["stopping"] == "patience"
            and params.get("epochs", inf) <= params.get("patience", 0) + 1
        ):
            params["stopping"] = "epochs"  # the limit comes before any patience runs out
        typed = {key: _as_typed(value) for key, value in (params | self.libraries).items()}
        return typed | {"code": self.first["code"]}

    @cached_property
    def shared_settings(self) -> dict[str, str]:
        """The model, the task and the stopping rule, which a fair comparison holds equal."""
        per_method = (*PER_METHOD, "code", *self.libraries)
        return {k: v for k, v in self.settings.items() if "." not in k and k not in per_method}

    @property
    def swept(self) -> list[str]:
        """The swept keys as `settings` has them, where a method's `NAME.lr` is plain `lr`."""
        keys = filter(None, self.first["sweep"].split(","))
        return [key if key in self.settings else key.rpartition(".")[2] for key in keys]

    @property
    def source(self) -> str:
        """Where its settings came from, such as `default` or `tuned`.

        `tuned+user` means tuned settings that the user added to.
        """
        sources = self.runs["settings_source"].unique()
        is_mixed = self.is_tuned and "tuned" not in sources
        return ", ".join(f"tuned+{source}" if is_mixed else source for source in sources)

    @property
    def is_tuned(self) -> bool:
        return self.first["tuned"] == "yes" or self.first["settings_source"] == "tuned"

    @cached_property
    def ok(self) -> pd.DataFrame:
        """The runs that ended well."""
        is_ok = self.runs["status"].to_numpy() == "ok"
        return self.runs if is_ok.all() else self.runs[is_ok]

    @property
    def finished(self) -> bool:
        """Whether any seed ended well."""
        return len(self.ok) > 0

    @cached_property
    def failures(self) -> str:
        """How its seeds failed, such as "1 of 3 oom", or "diverged" if all did; else empty."""
        counts, total = Counter(s for s in self.runs["status"] if s != "ok"), len(self.runs)
        return ", ".join(s if n == total else f"{n} of {total} {s}" for s, n in counts.items())

    def mean(self, column: str) -> float:
        if column not in self._means:
            self._means[column] = float(self.ok[column].mean())
        return self._means[column]

    def std(self, column: str) -> float:
        """The sample standard deviation, which is NaN for one seed."""
        return float(self.ok[column].std())

    @property
    def sampling_share(self) -> float:
        """The share of its total time that preparation and sampling took."""
        return (self.mean("prepare_s") + self.mean("sampling_s")) / (self.mean("total_s") or nan)


class Memory(NamedTuple):
    """The columns that hold a comparison's peak memory."""

    name: str
    column: str  # the peak that is ranked
    evaluation: str | None  # evaluation's peak, if it was measured apart from training's


@dataclass(eq=False)
class Comparison:
    """Series on the same graph, split, task, protocol, model, machine and core libraries."""

    series: list[Series]
    graph_name: str  # tells its graph from the dataset's others, if there are any
    show_machine: bool
    shown_libraries: Sequence[str] = ()
    dividing_settings: Sequence[str] = ()  # `key=value`, which tell one problem's comparisons apart

    @property
    def has_ranks(self) -> bool:
        """Whether any of its runs had several processes."""
        return any(series.settings["world_size"] != "1" for series in self.series)

    @property
    def first(self) -> dict[str, Any]:
        return self.series[0].first

    @cached_property
    def finished(self) -> list[Series]:
        return [series for series in self.series if series.finished]

    @cached_property
    def controls(self) -> list[Series]:
        return [series for series in self.finished if series.role == "control"]

    @property
    def on_cpu(self) -> bool:
        return self.first["device"] == "cpu"

    @property
    def key(self) -> tuple[str, ...]:
        """What identifies this comparison across separate calls of `compare`."""
        shared = identity(self.series[0].runs).iloc[0].drop([*VARIANT_COLUMNS, _OTHERS])
        return (*map(str, shared), *self.dividing_settings)

    @cached_property
    def memory(self) -> Memory:
        """The memory that limits a run here: RSS on a CPU, and GPU memory otherwise.

        It is training's peak if every series has that, and else the whole process's, which is all
        that older rows have.
        """
        name = "RSS" if self.on_cpu else "GPU"
        training, evaluation, peak = (f"{p}_{name.lower()}_mb" for p in ("train", "eval", "peak"))
        trained = [series for series in self.finished if series.mean("steps") != 0]
        if trained and all(series.ok[training].notna().all() for series in trained):
            return Memory(name, training, evaluation)
        return Memory(name, peak, None)

    @property
    def metric(self) -> str:
        return _METRIC_NAMES.get(
            self.first["metric"], self.first["metric"].replace("hits@", "Hits@")
        )

    @property
    def machine(self) -> str:
        """The hardware and how it was used, as a phrase for titles and notes."""
        row = self.first
        parts = [one_line(row["hardware"]), "CPU only" if self.on_cpu else "GPU"]
        parts.append("1 thread" if row["threads"] == 1 else f"{row['threads']:g} threads")
        sizes = {series.settings["world_size"] for series in self.series}
        if self.has_ranks:
            parts[-1] += f" in each of {' or '.join(sorted(sizes, key=natural_key))} processes"
        if all(series.settings.get("features") == "disk" for series in self.series):
            parts.append("features on disk")
        if pd.isna(row["concurrent_runs"]):
            parts.append("perhaps shared with other jobs")
        elif row["concurrent_runs"] > 1:
            parts.append(f"{row['concurrent_runs']:g} runs at once")
        return ", ".join(parts)

    @cached_property
    def title(self) -> str:
        row, versions = self.first, libraries_of(self.first["versions"])
        notes = {
            "synthetic": row["synthetic"],
            "random features": row["random_features"],
            "link prediction": row["task"] == "link",
            "inductive": all(series.first["protocol"] == "inductive" for series in self.series),
            "overlapped": all(series.is_overlapped for series in self.series),
            _name_split(row["split"]): len({series.first["split"] for series in self.series}) == 1,
            **dict.fromkeys(self.dividing_settings, True),
            self.graph_name: bool(self.graph_name),
            **{f"{name} {versions.get(name, 'unknown')}": True for name in self.shown_libraries},
        }
        remarks = ", ".join(short_line(note) for note, holds in notes.items() if holds)
        title = f"{short_line(row['dataset'])} ({remarks})".removesuffix(" ()")
        return one_line(f"{title} on {self.machine}" if self.show_machine else title)


def identity(runs: pd.DataFrame) -> pd.DataFrame:
    """The columns in which the seeds of a series agree."""
    columns = runs[[*PROBLEM_COLUMNS, *MACHINE_COLUMNS, *VARIANT_COLUMNS]]
    versions = version_table(runs)
    return columns.assign(
        device=runs["device"].str.replace(r":\d+$", "", regex=True),
        **{_CORE: core_versions(versions), _OTHERS: other_versions(versions, runs["method"])},
    )


def compare(
    runs: pd.DataFrame, among: pd.DataFrame | None = None, across: Sequence[str] = ()
) -> list[Comparison]:
    """Group runs into series, and the series into comparisons.

    Series that differ only in the columns `across` share a comparison. If `runs` is a part of
    `among`, comparisons are divided and titled so that they are distinct within all of `among`.
    """
    problems = _by_problem(runs, across)
    others = problems if among is None or len(among) == len(runs) else _by_problem(among, across)
    groups: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Series]] = {}
    for problem, members in problems.items():
        keys = dividing_keys(
            [(s.method, _held_settings(s, across)) for s in others.get(problem, members)]
        )
        for series in members:
            held = _held_settings(series, across)
            apart = tuple(f"{key}={held.get(key, 'none')}" for key in keys)
            groups.setdefault((problem, apart), []).append(series)
    everything = identity(runs if among is None else among)
    graph_names = _graph_names([series for members in others.values() for series in members])
    several_machines = len(everything[list(MACHINE_COLUMNS)].drop_duplicates()) > 1
    comparisons = []
    for (_, apart), members in sorted(groups.items()):
        members.sort(key=display_order)
        _name_variants(members)
        dataset = members[0].first["dataset"]
        cores = everything.loc[everything["dataset"] == dataset, _CORE].unique()
        libraries = sorted(differing_keys([json.loads(core) for core in cores]))
        graph = graph_names.get((dataset, members[0].first["fingerprint"]), "")
        comparisons.append(Comparison(members, graph, several_machines, libraries, apart))
    return sorted(comparisons, key=lambda comparison: comparison.first["task"] == "link")


def _graph_names(every: Sequence[Series]) -> dict[tuple[str, str], str]:
    """A name for each graph of a dataset that has several, by dataset and fingerprint.

    It is the direction if one graph was read in several ways, and otherwise the fingerprint.
    """
    readings: dict[str, set[tuple[str, str]]] = {}
    for series in every:
        reading = series.first["fingerprint"], series.settings["direction"]
        readings.setdefault(series.first["dataset"], set()).add(reading)
    names = {}
    for dataset, pairs in readings.items():
        graphs, directions = map(set, zip(*pairs, strict=True))
        if len(graphs) == 1:
            continue
        sources = {graph.partition("-")[0] for graph in graphs}
        by_direction = len(sources) == 1 and len(graphs) == len(directions) == len(pairs)
        for graph, direction in pairs:
            names[dataset, graph] = f"direction={direction}" if by_direction else f"graph {graph}"
    return names


def _by_problem(runs: pd.DataFrame, across: Sequence[str]) -> dict[tuple[str, ...], list[Series]]:
    """The runs as series, grouped by problem, machine and core libraries."""
    keys = identity(runs)
    columns = [c for c in (*PROBLEM_COLUMNS, *MACHINE_COLUMNS, _CORE) if c not in across]
    problems: dict[tuple[str, ...], list[Series]] = {}
    # With all text in one block of objects, `take` need not slice each column on its own.
    plain = runs.astype({name: object for name in runs if name not in NUMBER_COLUMNS}).copy()
    rows, seeds, identities = plain.to_dict("records"), runs["seed"].to_numpy(), keys.to_numpy(str)
    groups: dict[tuple[str, ...], list[int]] = {}
    for place in np.argsort(seeds, kind="stable"):
        groups.setdefault(tuple(identities[place].tolist()), []).append(place)
    for values, places in groups.items():
        cells = dict(zip(keys, values, strict=True))
        series = Series(plain.take(places), [rows[at] for at in places], json.loads(cells[_OTHERS]))
        problems.setdefault(tuple(cells[column] for column in columns), []).append(series)
    return problems


def _held_settings(series: Series, across: Sequence[str]) -> dict[str, str]:
    """The shared settings that a series holds fixed, without those `across`.

    A swept setting has the value `SWEPT`.
    """
    settings = series.shared_settings.items()
    return {k: SWEPT if k in series.swept else v for k, v in settings if k not in across}


def display_order(series: Series) -> tuple[Any, ...]:
    """The key that sorts series for display: by the method's `order`, its name and settings."""
    order = series.first["order"]
    settings = [natural_key(value) for _, value in sorted(series.settings.items())]
    return (0 if pd.isna(order) else order), series.method, settings


def natural_key(text: str) -> tuple[float, str]:
    """A sort key that puts 64 before 128, and numbers before words."""
    try:
        return float(text.partition(",")[0]), text
    except ValueError:
        return float("inf"), text


def differing_keys(settings: Sequence[Mapping[str, str]]) -> list[str]:
    keys = dict.fromkeys(key for values in settings for key in values)
    return [key for key in keys if len({values.get(key) for values in settings}) > 1]


def format_settings(series: Series, keys: Iterable[str]) -> str:
    """The given settings as `key=value`, without the method's own prefix."""
    pairs = ((key, series.settings.get(key, "none")) for key in keys)
    return ", ".join(
        # The version and the start of each hash are enough to tell two sources apart.
        f"{key.removeprefix(series.method + '.')}="
        + (re.sub(r"([^-+]{6})[^-+]*", r"\1", value) if key == "code" else value)
        for key, value in pairs
    )


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def short_line(text: str) -> str:
    """A name that fits in a figure. A checksum stands for what is cut, so names stay distinct."""
    line = one_line(text)
    if len(line) <= _LONGEST_NAME:
        return line
    return f"{line[: _LONGEST_NAME - 9]}…{zlib.crc32(line.encode()):08x}"


def _name_split(split: str) -> str:
    if split == "all":
        return "a split for each seed"
    return f"split {split}" if split.isdigit() else f"{split} split"


def _name_variants(members: list[Series]) -> None:
    """Set each series' `variant`, so that its label is unique in the comparison.

    It names the settings that differ between series of one name, and the shared settings in which a
    series departs from most.
    """
    shared = [series.shared_settings for series in members]
    usual = {
        k: Counter(s.get(k) for s in shared).most_common(1)[0][0] for k in differing_keys(shared)
    }
    for name in {series.name for series in members}:
        siblings = [series for series in members if series.name == name]
        distinguishing = _distinguishing_keys(siblings)
        for series in siblings:
            unusual = [key for key, value in usual.items() if series.settings.get(key) != value]
            series.variant = format_settings(series, dict.fromkeys([*distinguishing, *unusual]))
        counts = Counter(series.variant for series in siblings)
        for series in siblings:
            if counts[series.variant] > 1:
                origin = f"sweep of {series.first['sweep']}" if series.first["sweep"] else ""
                series.variant = ", ".join(filter(None, [series.variant, origin or series.method]))


def _distinguishing_keys(siblings: list[Series]) -> list[str]:
    """The few settings that tell series of one name apart, swept ones first.

    A setting that only follows another is left out.
    """
    swept = {key for series in siblings for key in series.swept}
    candidates = differing_keys([series.settings for series in siblings])
    keys: list[str] = []

    def distinct(keys: list[str]) -> int:
        return len({format_settings(series, keys) for series in siblings})

    for key in sorted(candidates, key=lambda key: key not in swept):
        if distinct([*keys, key]) > distinct(keys):
            keys.append(key)
    return keys


def _as_typed(value: Any) -> str:
    """A setting's value as it would be typed after `--set`."""
    if isinstance(value, list):
        return short_line(",".join(map(_as_typed, value)))
    is_word = value is None or isinstance(value, bool)
    return str(value).lower() if is_word else short_line(str(value))


def dividing_keys(series: Sequence[tuple[str, Mapping[str, str]]]) -> list[str]:
    """The few shared settings whose values divide one problem's series into comparisons.

    `series` holds each one's method and shared settings. A setting of the model divides them if it
    has two values, and any other only if one method ran with both. So a method that merely departs
    from the others stays with them, and its label says how.
    """

    def divides(key: str) -> bool:
        pairs = {
            ("" if key in _MODEL_KEYS else method, values.get(key)) for method, values in series
        }
        owners = [owner for owner, value in pairs if value != SWEPT]
        return len(set(owners)) < len(owners)

    def distinct(keys: list[str]) -> int:
        return len({tuple(map(values.get, keys)) for _, values in series})

    keys: list[str] = []
    for key in dict.fromkeys(
        [*_MODEL_KEYS, *sorted(key for _, values in series for key in values)]
    ):
        if divides(key) and distinct([*keys, key]) > distinct(keys):
            keys.append(key)
    return keys


# Every run depends on these. Any other library serves some methods or metrics only.
CORE_LIBRARIES = ("python", "torch", "numba", "numpy", "scipy")


def libraries_of(versions: str | None) -> dict[str, str]:
    """Each library's version, from a cell of the column `versions`.

    The harness is left out, as `code` covers it, and so is Python's patch level.
    """
    libraries = {name: str(version) for name, version in json.loads(versions or "{}").items()}
    libraries.pop("yoso-bench", None)
    if "python" in libraries:
        libraries["python"] = ".".join(libraries["python"].split(".")[:2])
    return libraries


def version_table(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs' library versions, with a column for each library and NaN where none is named."""
    parsed = {text: libraries_of(text) for text in runs["versions"].unique()}
    return pd.DataFrame([parsed[text] for text in runs["versions"]], runs.index, dtype=object)


def core_versions(table: pd.DataFrame) -> pd.Series:
    """For each run, the versions of `CORE_LIBRARIES` as JSON."""
    return _as_json(table.reindex(columns=list(CORE_LIBRARIES)))


def other_versions(table: pd.DataFrame, methods: pd.Series) -> pd.Series:
    """For each run, the other libraries whose version differs between its method's runs, as JSON.

    A library that only some runs name is no difference, as the first release named all that was
    installed.
    """
    others = table.drop(columns=list(CORE_LIBRARIES), errors="ignore")
    for name in others:
        several = others[name].groupby(methods).transform("nunique") > 1
        others[name] = others[name].where(several)
    return _as_json(others)


def _as_json(table: pd.DataFrame) -> pd.Series:
    rows = (zip(table.columns, row, strict=True) for row in table.to_numpy())
    texts = [json.dumps({k: v for k, v in row if pd.notna(v)}, sort_keys=True) for row in rows]
    return pd.Series(texts, table.index, dtype=str)
