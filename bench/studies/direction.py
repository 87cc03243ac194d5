"""Deciding whether to keep an edge list's direction, from a short run with it and one without."""

from contextlib import suppress
from dataclasses import replace

from bench.config.resolve import SettingsLayer
from bench.data.cache import open_dataset
from bench.errors import BadInput
from bench.models.gnn import BUILT_IN_MODELS
from bench.runs.execute import Executor
from bench.runs.plan import plan_runs
from bench.runs.records import Records
from bench.runs.request import Request
from bench.studies.advice import ValidationSet
from bench.studies.rounds import NEAR
from bench.studies.search import Runs, Search

_SAMPLER = "graphsage"
# Shares of the time that is left, for each form: to train, and for the whole run.
_TRAINING_SHARE, _WALL_SHARE = 0.05, 0.25
_MIN_GAIN = 0.01


def choose_direction(
    request: Request, executor: Executor, store: Records, valid: ValidationSet
) -> tuple[Request, str | None]:
    """Return the request with the better form of the graph, and a note on the two scores.

    Nothing is tried if the user or the dataset states the direction, or if the graph is symmetric.
    Unless the user chose the model, both forms get `rgcn`, which can tell incoming edges from
    outgoing ones.
    """
    is_stated = request.fixed.get("direction") or request.stored.direction
    if is_stated or open_dataset(request.stored.folder).symmetric:
        return request, None
    model = request.fixed.get("model", "rgcn")
    kept = "directed" if model in BUILT_IN_MODELS and model != "rgcn" else "both"
    forms = [_with_defaults(request, direction=each, model=model) for each in ("undirected", kept)]
    left, scores = executor.left, []
    for form in forms:
        search = Search(form, _SAMPLER, executor, store, NEAR)
        record = search.run(search.plan({})[0], _TRAINING_SHARE * left, _WALL_SHARE * left)
        scores.append(Runs([record]).score if record else None)
    undirected, directed = scores
    if undirected is None or directed is None:
        return request, "There was no time to try the edges' direction, so the graph is undirected."
    outcome = (
        f"With model={model}, {_SAMPLER} validated at {undirected:.4f} undirected "
        f"and {directed:.4f} with direction={kept}"
    )
    if directed - undirected <= max(_MIN_GAIN, valid.noise(directed)):
        return request, f"{outcome}. That is no clear gain, so the race is undirected."
    with suppress(BadInput):
        plan_runs(forms[1])
        return forms[1], f"{outcome}, so the race keeps the direction, with that model."
    return (
        request,
        f"{outcome}. The methods that were named cannot train that model, so the race is "
        "undirected.",
    )


def _with_defaults(request: Request, **settings: str) -> Request:
    return replace(request, layers=[*request.layers, SettingsLayer("default", settings)])
