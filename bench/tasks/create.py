"""From a problem and its settings to a task."""

from dataclasses import replace

from bench.config.settings import Settings
from bench.data.dataset import Dataset
from bench.data.holdout import hide_targets
from bench.data.inductive import training_part
from bench.graph.graph import Graph
from bench.models.model import Model
from bench.models.spec import model_spec
from bench.tasks.link import LinkTask
from bench.tasks.node import NodeTask
from bench.tasks.task import Task


def create_task(problem: Dataset, settings: Settings, plugin: type[Model] | None = None) -> Task:
    """`plugin` is the class that `settings.model` names, unless that is a built-in model."""
    model = model_spec(settings, plugin)

    def graph_of(dataset: Dataset) -> Graph:
        assert dataset.features is not None
        return Graph(dataset.indptr, dataset.indices, dataset.features, model.aggregation)

    graph = whole_graph = graph_of(problem)
    if settings.protocol == "inductive":
        graph = graph_of(problem.training or training_part(problem, str(settings.split)))
    elif settings.task == "link" and settings.link_targets == "hidden":
        messages = problem.training or hide_targets(problem, settings.link_target_share)
        graph = graph_of(replace(messages, features=problem.features))
    kind = LinkTask if settings.task == "link" else NodeTask
    return kind(problem, graph, whole_graph, settings, model)
