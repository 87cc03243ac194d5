"""From a problem and its settings to a task."""

from bench.config.settings import Settings
from bench.data.dataset import Dataset
from bench.sampling.graph import Graph
from bench.tasks.link import LinkTask
from bench.tasks.node import NodeTask
from bench.tasks.task import Task


def create_task(problem: Dataset, settings: Settings) -> Task:
    assert problem.features is not None
    graph = Graph(problem.indptr, problem.indices, problem.features, settings.model)
    if settings.task == "link":
        return LinkTask(problem, graph, settings)
    return NodeTask(problem, graph, settings)
