"""From a problem and its settings to a task."""

from dataclasses import replace

from bench.config.settings import Settings
from bench.data.dataset import Dataset
from bench.data.holdout import hide_targets
from bench.data.inductive import training_part
from bench.data.messages import graph_of
from bench.models.model import Model
from bench.models.spec import model_spec
from bench.tasks.link import LinkTask
from bench.tasks.node import NodeTask
from bench.tasks.task import Task


def create_task(problem: Dataset, settings: Settings, plugin: type[Model] | None = None) -> Task:
    """Build the task of a problem. `plugin` is the model's class, unless that is built in."""
    model = model_spec(settings, plugin)
    if settings.protocol == "inductive":
        training = problem.training or training_part(problem, str(settings.split))
    elif settings.task == "link" and settings.link_targets == "hidden":
        training = problem.training or hide_targets(problem, settings.link_target_share)
        training = replace(training, features=problem.features)
    else:
        training = None
    whole_graph = graph_of(problem, settings, model)
    graph = graph_of(training, settings, model) if training else whole_graph
    task_class = LinkTask if settings.task == "link" else NodeTask
    return task_class(replace(problem, training=training), graph, whole_graph, settings, model)
