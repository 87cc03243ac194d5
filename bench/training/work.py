"""What a step costs against an evaluation, estimated from sizes alone, so that no clock decides."""

from itertools import pairwise

from bench.contract.method import WHOLE_GRAPH_STEPS, Method
from bench.graph.batch import Batch, Targets
from bench.graph.graph import Graph
from bench.tasks.task import Task

# In dense multiply-adds: one over an edge, touching one number of a row, and calling a layer.
_SPARSE = 8
_TOUCH = 64
_CALL = 2e7


def _layers(task: Task, graph: Graph) -> list[tuple[float, float]]:
    """Each layer's cost for a row, and for an edge."""
    table, settings = graph._features, task.settings
    widths = [table.shape[1], *[settings.hidden] * (settings.depth - 1), task.output_width]
    costs: list[tuple[float, float]] = [
        (a * b + _TOUCH * (a + b), _SPARSE * min(a, b)) for a, b in pairwise(widths)
    ]
    if table.is_sparse:
        costs[0] = (
            (_SPARSE * table.arrays()[-1].size / graph.num_nodes + _TOUCH) * widths[1],
            _SPARSE * widths[1],
        )
    return costs


def _whole_graph_work(task: Task, graph: Graph) -> float:
    """The multiply-adds of one forward pass without sampling."""
    entries = len(graph.indices)
    return sum(_CALL + row * graph.num_nodes + edge * entries for row, edge in _layers(task, graph))


def evaluation_work(task: Task) -> float:
    """The multiply-adds of an evaluation: a forward pass without sampling, and its scoring."""
    return _whole_graph_work(task, task.whole_graph) + _TOUCH * task.scoring_work


class WorkMeter:
    """Adds up the work of a run's steps, in units of one evaluation."""

    def __init__(self, task: Task, method: Method) -> None:
        self.total, self._task = 0.0, task
        self._layers = _layers(task, task.graph)
        self._evaluation = evaluation_work(task)
        # A step without blocks is taken to cost a pass over the whole graph. If the method also has
        # its own `predict`, it runs no layers, and the cost is scaled by the rows of its batch.
        self._whole_step = 2 * _whole_graph_work(task, task.graph) / self._evaluation
        if method._capabilities.own_predict:
            rows = task.settings.batch_size or len(task.train_nodes)
            self._whole_step *= min(1, rows / task.graph.num_nodes)
        self._whole_step = min(self._whole_step, 4 / WHOLE_GRAPH_STEPS)
        self._sampled_outputs = task.num_scored if method._capabilities.own_evaluation_batch else 0

    def add(self, batch: Batch, targets: Targets) -> None:
        self.total += _TOUCH * self._task.loss_work(targets) / self._evaluation
        if not batch.blocks:
            self.total += self._whole_step
            return
        if self._sampled_outputs:  # an evaluation samples as a step does, and only goes forward
            self.total += 1.5 * len(batch.outputs) / self._sampled_outputs
            return
        sizes = [(len(block.targets), len(block.indices)) for block in batch.blocks]
        if len(sizes) < len(self._layers):  # PX is precomputed
            sizes.insert(0, (len(batch.blocks[0].sources), 0))
        forward = sum(
            _CALL + row * rows + edge * entries
            for (row, edge), (rows, entries) in zip(self._layers, sizes, strict=False)
        )
        self.total += 2 * forward / self._evaluation  # the backward pass costs as much again
