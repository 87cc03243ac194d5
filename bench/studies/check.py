"""The rules of `yoso-bench check`, which every method and model must pass, built-in or not.

Each rule is a function of the method's class, which it runs with the default parameters. It returns
what it verified, or raises an error that says what is wrong.
"""

import json
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain, islice, product
from pathlib import Path
from textwrap import shorten
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, vstack

from bench.config.settings import parse_params
from bench.contract.capabilities import capabilities
from bench.contract.method import Method, SubgraphMethod, WholeGraphMethod
from bench.contract.support import Unsupported
from bench.contract.validate import expect
from bench.data.assemble import counted
from bench.errors import BadInput, ContractError, describe
from bench.graph.batch import Batch, Block
from bench.graph.graph import Graph
from bench.kernels.neighbours import full_block
from bench.models.inference import is_layered, layerwise_outputs
from bench.models.model import Model
from bench.studies.check_run import (
    CheckRun,
    ModelSampler,
    digest,
    easy_graph,
    isolate,
    models_of,
    one_torch_thread,
    sampler_for,
    split_of,
    with_one_label,
)
from bench.training.agreement import NotComparable, check_agreement
from bench.training.trainer import NoStep

_DRAWS = 200
_EPOCHS = {"node": 20, "link": 4}
# Guessing gets about a third of the four classes right, and a fifth of the Hits@100.
_MIN_SCORES = {"node": 0.75, "link": 0.4}


class Verdict(NamedTuple):
    rule: str
    status: Literal["ok", "fail", "skip"]
    text: str


class _NotApplicable(Exception):
    """Raised by a rule that cannot judge the method, and reported as `skip`."""

    pass


def check_plugin(
    plugin: type[Method] | type[Model], rules: Sequence[str] = ()
) -> Iterator[Verdict]:
    """Yield a verdict on each of `rules`, or by default on every rule that applies to the plug-in.

    It stops if `batches` fails, as no other rule can be judged without valid batches.
    """
    if issubclass(plugin, Model):
        method_class, applicable = sampler_for(plugin), list(_MODEL_RULES)
    else:
        method_class, applicable = plugin, list(RULES)
    for name in rules or applicable:
        rule = RULES[name]
        try:
            with one_torch_thread():
                text = rule(method_class)
            yield Verdict(name, "ok", text)
        except _NotApplicable as reason:
            yield Verdict(name, "skip", str(reason))
        except (Exception, SystemExit) as error:
            where = "".join(f" [{note}]" for note in getattr(error, "__notes__", ()))
            yield Verdict(name, "fail", _explain(error, plugin) + where)
            if rule is _valid_batches:
                return


def _explain(error: BaseException, plugin: type) -> str:
    """The error in one line, with the last line of the plug-in's code that it passed through."""
    if isinstance(error, ContractError):
        return str(error)
    harness = ("bench.contract.", "bench.interop.", "bench.models.", "torch.")
    modules = (base.__module__ for base in plugin.__mro__)
    plugin_modules = {name for name in modules if not name.startswith(harness)}
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") in plugin_modules
    ]
    return shorten(describe(error), 250) + "".join(places[-1:])


@contextmanager
def _case(description: str) -> Iterator[None]:
    """Add `description` as a note to any error, so that the verdict names the case that failed."""
    try:
        yield
    except Exception as error:
        error.add_note(description)
        raise


def _run_cases(
    method_class: type[Method], cases: Iterable[dict[str, Any]], test: Callable, **shared: Any
) -> int:
    """Give `test` a run of each case that the method supports, and return how many there were."""
    count = 0
    for case in cases:
        with _case(" ".join(f"{key}={str(value).lower()}" for key, value in case.items())):
            try:
                run = CheckRun(method_class, easy_graph(), **case, **shared)
            except Unsupported:
                continue
            test(run)
            count += 1
    expect(count, "it supports none of the settings that it declares")
    return count


def _model_cases(method_class: type[Method]) -> list[dict[str, Any]]:
    """Settings that try each of the method's models once.

    If the method trains any model, the first is also tried with batch norm and residual
    connections.
    """
    models = models_of(method_class)
    cases: list[dict[str, Any]] = [{"model": model} for model in models]
    if capabilities(method_class).trains_any_model or issubclass(method_class, ModelSampler):
        cases.append({"model": models[0], "norm": "batch", "residual": True})
    return cases


def _valid_batches(method_class: type[Method]) -> str:
    """Check the batches of two training steps under each task, depth and `precompute`."""

    def train(run: CheckRun) -> None:
        run.fit()

    # Two models are enough for the grid: the others' blocks differ only in their weights.
    models, depths = models_of(method_class)[:2], method_class.depths or (2, 1, 3)
    values = method_class.tasks, models, depths, method_class.precompute
    keys = ("task", "model", "depth", "precompute")
    cases = [dict(zip(keys, case, strict=True)) for case in product(*values)]
    cases += _model_cases(method_class)[len(models) :]
    if "node" in method_class.tasks:
        cases.append({"task": "node", "protocol": "inductive"})
    count = _run_cases(method_class, cases, train, max_steps=2)
    blocks = "valid blocks of real edges" if method_class.follows_edges else "valid blocks"
    return f"{blocks}, under {count} of the settings that it supports"


def _evaluation(method_class: type[Method]) -> str:
    """Check that evaluation gives the outputs of the model that was trained."""

    def compare(run: CheckRun) -> None:
        if run.fit()[0]["stop_reason"] == "untrained":
            raise NotComparable("it trains nothing")
        method, nodes = run.method, np.arange(run.task.graph.num_nodes)
        if not capabilities(method_class).own_forward and is_layered(method.model):
            layerwise_outputs(method.model, method.graph, nodes, chunk_rows=len(nodes) // 5)
        check_agreement(run.trainer, nodes)

    try:
        count = _run_cases(method_class, _model_cases(method_class), compare, epochs=2, max_steps=3)
    except NotComparable as reason:
        raise _NotApplicable(str(reason)) from None
    if capabilities(method_class).own_evaluation_batch:
        return f"a node has the same output in any of its batches, with {counted(count, 'model')}"
    return f"it equals a forward pass over the whole graph, with {counted(count, 'model')}"


def _parameters(method_class: type[Method]) -> str:
    """Check that `details()` is valid JSON, and that `Params` accepts all of `search_space`."""
    run = CheckRun(method_class, easy_graph(), max_steps=1)
    try:
        json.dumps(run.fit()[0]["details"])
    except TypeError as error:
        raise ContractError(f"details() should hold plain Python values: {error}") from None
    params = run.method.params
    space = method_class.search_space(params, run.task.graph)
    for key, values in space.items():
        with _case("in search_space"):
            expect(key in method_class.Params.model_fields, f"{key!r} is not a field of Params")
            expect(len(values), f"{key!r} has no values")
            for value in values:
                changed = params.model_dump() | {key: value}
                parse_params(method_class.Params, changed, f"{method_class.name}.")
    return f"tuning may vary {', '.join(space) or 'none of its own'}"


def _sample_epoch(run: CheckRun, epoch: int) -> Iterator[Batch]:
    """Yield an epoch's batches without training on them.

    A seed-driven method gives one batch, always for the same nodes: the hubs, and some of every
    degree.
    """
    method, rng = run.method, run.trainer.rng(epoch)
    method.start_epoch(rng)
    if isinstance(method, SubgraphMethod):
        yield from method.subgraphs(rng)
    else:
        by_degree = np.argsort(-method.graph.degree, kind="stable")
        yield method.sample(np.union1d(by_degree[:8], by_degree[::16]), rng)


def _seeding(method_class: type[Method]) -> str:
    """Check that a seed repeats its batches and losses, and that random batches follow the seed."""
    advice = "draw from `rng` alone, not from np.random, `random` or a generator of your own"

    def short_run(task: str) -> tuple[list[bytes], list[float]]:
        run = CheckRun(method_class, easy_graph(), task=task, epochs=2, max_steps=3)
        return run.digests, run.fit()[1]

    for task in method_class.tasks:
        with _case(f"task={task}"):
            (batches, losses), (batches_again, losses_again) = short_run(task), short_run(task)
            expect(batches == batches_again, f"one seed gave different batches; {advice}")
            expect(np.allclose(losses, losses_again), f"one seed gave different losses; {advice}")
    if issubclass(method_class, WholeGraphMethod):
        return "the same losses for one seed"

    def two_epochs(seed: int) -> list[list[bytes]]:
        run = CheckRun(method_class, easy_graph(), seed)
        return [[digest(b) for b in islice(_sample_epoch(run, epoch), 4)] for epoch in (1, 2)]

    one, other = two_epochs(0), two_epochs(1)
    if one != other:
        return "the same batches for one seed, and others for another"
    expect(one[0] == one[1], f"its batches vary, but not with the run's seed; {advice}")
    return "the same batches for every seed and epoch: it draws nothing at random"


def _degenerate_graphs(method_class: type[Method]) -> str:
    """Check that training survives isolated nodes, a single label, a tiny graph and no edges."""
    whole = easy_graph()
    train, everyone = split_of(whole).train, np.arange(whole.num_nodes)
    cases = [
        (task, "half the nodes isolated", isolate(whole, everyone[::2]))
        for task in method_class.tasks
    ]
    if "node" in method_class.tasks:
        cases += [
            ("node", "every training node isolated", isolate(whole, train)),
            ("node", "one labelled node", with_one_label(whole)),
            ("node", "a dozen nodes", easy_graph(12, 9)),
            ("node", "no edges", isolate(whole, everyone)),
        ]
    refusal = ""
    for (task, name, dataset), model in product(cases, models_of(method_class)):
        with _case(f"{name}, task={task} model={model}"):
            try:
                CheckRun(method_class, dataset, task=task, model=model, epochs=2, max_steps=3).fit()
            except (Unsupported, NoStep):  # a sampler may well miss the one labelled node
                continue
            except BadInput:
                if dataset.num_edges:
                    raise
                refusal = "; it refuses a graph without edges"
    return f"finite losses and outputs on {len(cases)} awkward graphs{refusal}"


def _unbiasedness(method_class: type[Method]) -> str:
    """Check that the blocks average to P, if the method declares `unbiased`."""
    if not method_class.unbiased:
        raise _NotApplicable("not claimed")
    if issubclass(method_class, WholeGraphMethod):
        raise _NotApplicable("a whole-graph method has no blocks to test")

    def draw(run: CheckRun) -> None:
        batches = chain.from_iterable(_sample_epoch(run, epoch) for epoch in range(1, _DRAWS + 1))
        # A method may reuse a batch's arrays for the next.
        draws = [deepcopy(batch.blocks) for batch in islice(batches, _DRAWS)]
        for index, layer in enumerate(zip(*draws, strict=True)):
            _check_unbiased(layer, run.task.graph, f"blocks[{index}]")

    # gat is left out, as its blocks are the same as gin's.
    cases = [{"model": model} for model in models_of(method_class) if model != "gat"]
    _run_cases(method_class, cases or [{}], draw)
    return f"the mean of {_DRAWS} draws is P, within noise"


def _learning(method_class: type[Method]) -> str:
    """Check that training changes the weights, and reaches a fair score on an easy graph."""
    scores = []
    for task in method_class.tasks:
        with _case(f"task={task}"):
            run = CheckRun(method_class, easy_graph(), task=task, epochs=_EPOCHS[task], max_steps=5)
            weights = list(run.method.model.parameters())
            initial = deepcopy(weights)
            row, _ = run.fit()
            score = f"{run.task.metric} {row['valid_score']:.2f}"
            advice = "do `forward` and `predict` give each node's own row, from the same weights?"
            if weights:  # untrained embeddings rank links well too, so the score cannot show this
                moved = not all(map(torch.equal, weights, initial))
                expect(moved, "training changed no weight; does a gradient reach the model?")
            min_score = _MIN_SCORES[task]
            expect(
                row["valid_score"] >= min_score,
                f"it reached {score} on an easy graph, and should pass {min_score}; {advice}",
            )
            scores.append(score)
    return f"{' and '.join(scores)} on an easy synthetic graph"


RULES = {
    "batches": _valid_batches,
    "parameters": _parameters,
    "seeding": _seeding,
    "degenerate": _degenerate_graphs,
    "unbiased": _unbiasedness,
    "learning": _learning,
    "evaluation": _evaluation,
}
_MODEL_RULES = ("batches", "degenerate", "learning", "evaluation")


# Thousands of means are tested, and a correct sampler must not fail by chance.
_STANDARD_ERRORS = 6
_ENOUGH_SIGHTINGS = 10  # a position that came up less often is not judged
_ROUNDING = 1e-4


def _by_node(block: Block, num_nodes: int) -> csr_array:
    """The block as a matrix whose columns are node ids, with repeated entries summed."""
    parts = (block.weights.astype(np.float64), block.sources[block.indices], block.indptr.copy())
    matrix = csr_array(parts, shape=(len(block.targets), num_nodes))
    matrix.sum_duplicates()
    return matrix


def _check_unbiased(draws: Sequence[Block], graph: Graph, what: str) -> None:
    """Raise ContractError if the mean of the drawn blocks differs from P by more than noise.

    It tests single entries, then row sums, then the sums of whole blocks, as a bias in entries that
    are seldom drawn shows only in the sums.
    """
    n = graph.num_nodes
    exact = _by_node(full_block(graph, np.arange(n)), n).toarray()  # the graph is small
    exact_sums = exact.sum(axis=1)
    matrix = vstack([_by_node(block, n) for block in draws], format="csr")
    targets, sums = np.concatenate([block.targets for block in draws]), matrix.sum(axis=1)
    chances = np.bincount(targets, minlength=n)
    advice = "; weigh a draw by the inverse of its probability, or set unbiased = False"

    positions = np.repeat(targets, np.diff(matrix.indptr)) * n + matrix.indices
    if worst := _most_biased(positions, matrix.data, np.repeat(chances, n), exact.ravel()):
        v, u = divmod(worst[0], n)
        entry = f"node {v}'s own term" if u == v else f"the edge from {u} to {v}"
        raise ContractError(
            f"in {what}, {entry} weighs {worst[1]:.3g} times P's on average{advice}"
        )
    if worst := _most_biased(targets, sums, chances, exact_sums):
        raise ContractError(
            f"in {what}, node {worst[0]}'s row sums to {worst[1]:.3g} times P's{advice}"
        )
    drawn = np.array([block.weights.sum(dtype=np.float64) for block in draws])
    expected = np.array([exact_sums[block.targets].sum() for block in draws])
    error = np.std(drawn - expected) / np.sqrt(len(draws))
    if abs(np.mean(drawn - expected)) > _STANDARD_ERRORS * error + _ROUNDING * expected.mean():
        ratio = drawn.sum() / expected.sum()
        raise ContractError(
            f"in {what}, the weights sum to {ratio:.3g} times P's on average{advice}"
        )


def _most_biased(
    positions: np.ndarray, values: np.ndarray, chances: np.ndarray, exact: np.ndarray
) -> tuple[int, float] | None:
    """Find the position whose mean is furthest from `exact`, and that mean's ratio to `exact`.

    Returns None if every mean is within noise. `values[i]` was drawn at `positions[i]`, and
    `chances` counts the draws in which each position could have come up.
    """
    sightings, total, squares = (
        np.bincount(positions, moment, len(exact)) for moment in (values != 0, values, values**2)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = total / chances
        # A rare entry that came up too seldom understates its variance, so use at least the
        # variance that it would have if it were unbiased.
        variance = np.maximum(squares / chances - mean**2, exact * squares / total - exact**2)
        allowed = _STANDARD_ERRORS * np.sqrt(variance.clip(0) / chances) + _ROUNDING * exact
        excess = np.where(sightings >= _ENOUGH_SIGHTINGS, abs(mean - exact) / allowed, 0)
        worst = int(excess.argmax())
        return (worst, mean[worst] / exact[worst]) if excess[worst] > 1 else None
