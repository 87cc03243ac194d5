"""Hits@K and MRR from OGB's own evaluators."""

import importlib.util
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.errors import BadInput, install_command
from bench.kernels.products import pair_dots
from bench.tasks.task import finite

_CHUNK_PAIRS = 1 << 22
_DECODED_PAIRS = 1 << 12  # their rows stay in the cache
SCORING_BYTES = 1 << 29  # what scoring takes on a device, beside the embeddings


@cache
def _evaluator_class() -> Any:
    """Load the evaluator's file alone: importing `ogb` asks PyPI for its latest version."""
    package = importlib.util.find_spec("ogb")
    if package is None or package.origin is None:
        raise BadInput(f"task=link is scored by ogb's evaluators: {install_command('ogb')}")
    path = Path(package.origin).parent / "linkproppred" / "evaluate.py"
    spec = importlib.util.spec_from_file_location("ogb_link_evaluate", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Evaluator


def make_evaluator(metric: str, negatives: np.ndarray) -> Any:
    if metric == "mrr":
        return _evaluator_class()("ogbl-citation2")
    evaluator = _evaluator_class()("ogbl-ppa")
    evaluator.K = int(metric.removeprefix("hits@"))
    if len(negatives) < evaluator.K:  # OGB would score this 1
        raise BadInput(f"{metric} needs at least {evaluator.K} negatives, not {len(negatives)}")
    return evaluator


def link_score(
    metric: str,
    embeddings: np.ndarray | torch.Tensor,
    edges: np.ndarray,
    negatives: np.ndarray,
    chunk_pairs: int = _CHUNK_PAIRS,
    decoder: torch.nn.Module | None = None,
) -> float:
    """Rank `edges` against `negatives` by `decoder`, or else by the dot products of their ends.

    `embeddings` that are a tensor are scored on its device.
    """

    def scores_of(sources: np.ndarray, targets: np.ndarray) -> torch.Tensor:
        ends = [np.array(ids, np.int64) for ids in (sources, targets)]
        if isinstance(embeddings, torch.Tensor):
            return _scores_on_device(embeddings, np.stack(ends), decoder)
        if decoder is None:
            return torch.from_numpy(pair_dots(embeddings, embeddings, *ends))
        rows, device = torch.from_numpy(embeddings), next(decoder.parameters()).device
        chunks = torch.from_numpy(np.stack(ends)).split(_DECODED_PAIRS, dim=1)
        scores = [decoder(*(rows.index_select(0, ids).to(device) for ids in c)) for c in chunks]
        return finite(torch.cat(scores).detach().cpu())

    evaluator = make_evaluator(metric, negatives)
    positive = scores_of(edges[:, 0], edges[:, 1])
    if metric != "mrr":
        negative = scores_of(negatives[:, 0], negatives[:, 1])
        hits = evaluator.eval({"y_pred_pos": positive, "y_pred_neg": negative})
        return hits[f"hits@{evaluator.K}"]

    total, per_edge = 0.0, negatives.shape[1]
    step = max(1, chunk_pairs // per_edge)
    for start in range(0, len(edges), step):
        part = slice(start, start + step)
        negative = scores_of(np.repeat(edges[part, 0], per_edge), negatives[part].ravel())
        scores = {"y_pred_pos": positive[part], "y_pred_neg": negative.view(-1, per_edge)}
        total += float(evaluator.eval(scores)["mrr_list"].double().sum())
    return total / len(edges)


def _scores_on_device(
    rows: torch.Tensor, ends: np.ndarray, decoder: torch.nn.Module | None
) -> torch.Tensor:
    decode = decoder or (lambda first, second: (first * second).sum(dim=1))
    step = max(1, SCORING_BYTES // (6 * rows[0].nbytes))
    chunks = torch.from_numpy(ends).to(rows.device).split(step, dim=1)
    scores = torch.cat([decode(*(rows.index_select(0, ids) for ids in c)) for c in chunks])
    return finite(scores.detach()) if decoder else scores
