"""Tuning every method in turn, and writing trials.csv and tuned.yaml."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import yaml

from bench.config.yaml_text import TextLoader, parse_yaml
from bench.results.cells import encodable
from bench.runs.files import as_cells, write_atomically, write_csv
from bench.runs.plan import plan_runs
from bench.runs.progress import say
from bench.runs.records import Records
from bench.runs.request import TUNED_ON, Request
from bench.runs.spec import Limits, Placement, RunPolicy
from bench.tuning.trials import Budget, Trial, Tuner

_ROUNDING = 1e-9


def tune(
    request: Request,
    methods: Sequence[str] | None,
    seeds: int,
    budget: Budget,
    within: float,
    out: Path | None,
    placement: Placement,
    limits: Limits,
) -> bool:
    """Whether every method had a trial that finished."""
    plan = plan_runs(request.dataset, request.registry, methods, 1, request.layers)
    task = plan.specs[0].settings.task
    folder = out or Path("results", encodable(request.dataset.name), f"tuning-{task}")
    records = Records(folder / "trials", blind=True)
    tuner = Tuner(request, seeds, budget, records, placement, RunPolicy(limits))
    for notice in plan.notices:
        say(f"note: {notice}")

    trials: list[Trial] = []
    best: dict[str, Trial] = {}
    for defaults in plan.specs:
        for trial in tuner.trials(defaults):
            trials.append(trial)
            with tuner.records.lock("tables"):
                _write_trials(folder / "trials.csv", trials)
            say(_describe(trial))
        finished = [t for t in trials if t.method == defaults.method and t.status == "ok"]
        if finished:
            best[defaults.method] = choose(finished, within)
            with tuner.records.lock("tables"):
                write_atomically(folder / "tuned.yaml", _as_config(tuner, best, within))

    for spec in plan.specs:
        chosen = best.get(spec.method)
        print(f"chose {_describe(chosen)}" if chosen else f"{spec.method}: no trial finished")
    if best:
        print(f"Use them with: yoso-bench run --config {folder / 'tuned.yaml'}")
    return len(best) == len(plan.specs)


def choose(trials: list[Trial], within: float) -> Trial:
    """The quickest of those near the best score: a gain that is noise must not buy a slow run."""
    enough = max(trial.valid_score or 0.0 for trial in trials) - within - _ROUNDING
    return min((t for t in trials if (t.valid_score or 0.0) >= enough), key=lambda t: t.seconds)


def _describe(trial: Trial) -> str:
    outcome = f"{trial.status}: {trial.error}"
    if trial.valid_score is not None:
        outcome = f"valid {trial.valid_score:.4f}"
    values = " ".join(f"{key}={value}" for key, value in trial.settings.items())
    return f"{trial.method} trial {trial.number}: {outcome}, {trial.seconds:.1f} s ({values})"


def _write_trials(path: Path, trials: list[Trial]) -> None:
    rows = (asdict(trial) | {"settings": json.dumps(trial.settings)} for trial in trials)
    write_csv(path, [field.name for field in fields(Trial)], map(as_cells, rows))


def _as_config(tuner: Tuner, best: dict[str, Trial], within: float) -> str:
    dataset = tuner.request.dataset
    fixed = {key: v for layer in tuner.request.layers for key, v in layer.values.items()}
    lines = [
        f"# Chosen on the validation scores of {dataset.name!r}: {tuner.budget} for each method, "
        f"{tuner.seeds} seed(s) a trial,",
        f"# and the quickest trial within {within:g} of the best.",
        _line(TUNED_ON, dataset.fingerprint),
        *(_line(key, value) for key, value in fixed.items() if "." not in key),
    ]
    if keys := tuner.request.read_keys.given:
        lines.append(_line("read", keys))
    for name, trial in best.items():
        prefix = f"{name}."
        own = {k.removeprefix(prefix): v for k, v in fixed.items() if k.startswith(prefix)}
        lines.append(f"{_line(name, own | trial.settings)}  # valid {trial.valid_score:.4f}")
    return "\n".join(lines) + "\n"


def _line(key: str, value: Any) -> str:
    """Scalars are read back as text, so they need quotes only where the syntax does."""
    text = parse_yaml(json.dumps({key: value}, ensure_ascii=False), key)
    return yaml.dump(text, Dumper=_Untyped, default_flow_style=True, width=10**6).strip()[1:-1]


class _Untyped(yaml.SafeDumper):
    yaml_implicit_resolvers = TextLoader.yaml_implicit_resolvers
