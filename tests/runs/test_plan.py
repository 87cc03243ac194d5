from dataclasses import replace

import pytest

from bench.config.resolve import SettingsLayer
from bench.data.cards import Recipe, all_cards
from bench.data.load import load_dataset
from bench.errors import BadInput
from bench.runs.plan import plan_runs
from bench.runs.request import Options, Request

TUNED = ("cora", "citeseer", "pubmed")


def plan(dataset, methods, values=(), **more):
    request = Request(dataset.name, Options(), methods, 1, [SettingsLayer("user", dict(values))])
    request.cache[dataset.name, request.read_keys] = dataset
    return plan_runs(replace(request, **more))


@pytest.fixture(scope="module")
def cora(real_data):
    return load_dataset("cora", real_data, offline=True)


def test_a_cards_size_gives_way_to_the_users_settings_and_its_others_stay(cora):
    card = all_cards()["cora"].recipes["node"].settings["yoso"]
    assert int(card["rank"]) > 32
    planned = plan(cora, ["yoso"], {"yoso.measurements": 64})
    (spec,) = planned.specs
    assert (spec.params["rank"], spec.settings.lr) == (32, float(card["lr"]))
    assert any("yoso.rank" in notice for notice in planned.notices)
    assert len(plan(cora, ["graphsage"], {"depth": 3}).specs[0].params["fanouts"]) == 3


def test_a_users_size_that_cannot_work_is_still_an_error(cora):
    with pytest.raises(BadInput, match="rank=33"):
        plan(cora, ["yoso"], {"yoso.measurements": 64, "yoso.rank": 33})


def test_settings_tuned_on_one_split_are_not_used_on_another(cora):
    (spec,) = plan(cora, ["yoso"], {"split": "public"}).specs
    assert (spec.columns["settings_source"], spec.settings.weight_decay) == ("default", 5e-4)


@pytest.mark.parametrize("name", TUNED)
def test_a_tuned_card_covers_every_method_and_takes_the_papers_preset(real_data, name):
    dataset = load_dataset(name, real_data, offline=True)
    planned = plan(dataset, None)
    assert {spec.columns["settings_source"] for spec in planned.specs} == {"tuned"}
    assert not any("gives way" in notice for notice in planned.notices)
    yoso, ladies = plan(dataset, ["yoso", "ladies"], preset="paper").specs
    assert (yoso.params["measurements"], yoso.params["rank"]) == (128, 64)
    assert ladies.params == {"samples": 64, "lower_samples": 64}


def test_several_of_a_cards_values_give_way_at_once(cora):
    def planned(values):
        settings = {"graphsage": {"fanouts": [5, 5], "precompute": "on", "batch_size": 48}}
        card = cora.card.model_copy(update={"recipes": {"node": Recipe(settings=settings)}})
        (spec,) = plan(replace(cora, card=card), ["graphsage"], values).specs
        return len(spec.params["fanouts"]), spec.settings.precompute, spec.settings.batch_size

    assert planned({}) == (2, "on", 48)
    assert planned({"model": "gat", "depth": 3}) == (3, "off", 48)


@pytest.mark.parametrize(
    ("given", "lower"), [({}, 512), ({"ladies.lower_samples": 99}, 99)], ids=["card's", "user's"]
)
def test_ladies_samples_replace_a_lower_budget_unless_the_user_gave_it(cora, given, lower):
    (spec,) = plan(cora, ["ladies"], given, sweep={"ladies.samples": [512]}).specs
    assert spec.params == {"samples": 512, "lower_samples": lower}


@pytest.fixture(scope="module")
def demo():
    return load_dataset("demo")


SAMPLERS = ["graphsage", "fastgcn", "ladies", "cluster-gcn", "graphsaint-edge", "graphsaint-rw"]
OWN_FORWARD = ["vr-gcn", "as-gcn", "yoso", "sgc", "sign"]


@pytest.mark.parametrize(
    "values", [{"model": "gat"}, {"model": "gin"}, {"norm": "batch"}, {"residual": True}]
)
def test_a_pair_that_cannot_work_is_skipped_by_default_and_refused_by_name(demo, values):
    planned, ((key, value),) = plan(demo, None, values), values.items()
    assert [spec.method for spec in planned.specs] == [
        *SAMPLERS,
        "random-node",
        "pladies",
        "shadow",
        "gas",
        "ppr",
        "full-batch",
        "mlp",
    ]
    cause = f"{key}={str(value).lower()}"
    *left_out, scaling = planned.notices
    assert scaling.startswith("scaling=standard")
    for name, notice in zip(OWN_FORWARD, left_out, strict=True):
        assert notice.startswith(name) and "left out" in notice and cause in notice
        with pytest.raises(BadInput, match=f"{name}.*{cause}"):
            plan(demo, ["graphsage", name], values)


@pytest.mark.parametrize(
    ("values", "precompute"),
    [
        ({"model": "gin"}, "on"),
        ({"model": "gat"}, "off"),
        ({"residual": True}, "off"),
        ({"depth": 1}, "off"),
    ],
)
def test_px_is_precomputed_where_the_model_allows_it(demo, values, precompute):
    assert plan(demo, ["fastgcn"], values).specs[0].settings.precompute == precompute


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": "gat", "precompute": "on"}, "precompute=on.*model=gat"),
        ({"model": "gat", "heads": 3}, "a multiple of heads=3"),
        ({"protocol": "inductive", "task": "link"}, "needs task=node"),
        ({"metric": "auc"}, "the nearest is 'roc-auc'"),
        ({"metric": "mrr"}, "cannot be scored by mrr"),
        ({"metric": "macro-f1", "task": "link"}, "it suits hits@100"),
        ({"split": "all"}, "split=random"),
        ({"yoso.measurements": 10**7}, "the most is"),
    ],
)
def test_what_no_method_can_do_is_refused_for_the_default_list_too(demo, values, message):
    with pytest.raises(BadInput, match=message):
        plan(demo, None, values)


@pytest.mark.parametrize(
    ("name", "protocol", "metric", "count"),
    [
        ("wordnet", "transductive", "accuracy", 18),
        ("arxiv-tape", "transductive", "accuracy", 18),
        ("gnn-re", "inductive", "macro-f1", 18),
        ("minesweeper", "transductive", "roc-auc", 13),
    ],
)
@pytest.mark.slow
def test_the_cards_of_the_large_graphs(real_data, name, protocol, metric, count):
    dataset = load_dataset(name, real_data, offline=True)
    assert load_dataset(real_data / name.replace("-", "_")).name == name
    columns = [(s.columns["protocol"], s.columns["metric"]) for s in plan(dataset, None).specs]
    assert columns == [(protocol, metric)] * count


def test_a_graph_is_built_once_for_each_problem(demo, monkeypatch):
    built = []
    monkeypatch.setattr("bench.graph.graph.validate_arrays", lambda *arrays: built.append(1))
    specs = plan(demo, SAMPLERS, sweep={"hidden": [8, 16], "model": ["gcn", "sage"]}).specs
    assert len({(s.method, s.settings.hidden, s.settings.model) for s in specs}) == 24
    assert len(built) == 2


def test_a_shared_setting_does_not_hide_who_was_tuned(cora):
    def tuned(**values):
        specs = plan(cora, ["graphsage", "sgc-smooth", "mlp"], values).specs
        return [spec.columns["tuned"] for spec in specs]

    assert tuned(epochs=3) == ["yes", "no", "yes"]
    assert tuned(lr=0.5, weight_decay=0, batch_size=9) == ["yes", "no", "no"]
