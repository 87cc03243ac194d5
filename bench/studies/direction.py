"""Whether an edge list's direction is worth keeping, by a short run on each form of it."""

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
_SHARE = 0.05  # of the time that is left, for the training of each form
_MOST_SHARE = 0.25  # and for all of its run
_LEAST_GAIN = 0.01


def choose_direction(
    request: Request, executor: Executor, store: Records, valid: ValidationSet
) -> tuple[Request, str | None]:
    """The request with the better form, and what was found. Nothing is tried if anyone has said.

    Unless the user chose the model, both forms get `rgcn`, which can tell the two ways apart.
    """
    is_said = request.fixed.get("direction") or request.stored.direction
    if is_said or open_dataset(request.stored.folder).symmetric:
        return request, None
    model = request.fixed.get("model", "rgcn")
    kept = "directed" if model in BUILT_IN_MODELS and model != "rgcn" else "both"
    forms = [_with(request, direction=direction, model=model) for direction in ("undirected", kept)]
    left, scores = executor.left, []
    for form in forms:
        search = Search(form, _SAMPLER, executor, store, NEAR)
        record = search.run(search.plan({})[0], _SHARE * left, _MOST_SHARE * left)
        scores.append(Runs([record]).score if record else None)
    plain, directed = scores
    if plain is None or directed is None:
        return request, "There was no time to try the edges' direction, so the graph is undirected."
    found = (
        f"With model={model}, {_SAMPLER} validated at {plain:.4f} undirected "
        f"and {directed:.4f} with direction={kept}"
    )
    if directed - plain <= max(_LEAST_GAIN, valid.noise(directed)):
        return request, f"{found}. That is no clear gain, so the race is undirected."
    with suppress(BadInput):
        plan_runs(forms[1])
        return forms[1], f"{found}, so the race keeps the direction, with that model."
    return (
        request,
        f"{found}. The methods that were named cannot train that model, so the race is undirected.",
    )


def _with(request: Request, **settings: str) -> Request:
    return replace(request, layers=[*request.layers, SettingsLayer("default", settings)])
