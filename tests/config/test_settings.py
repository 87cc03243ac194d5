import pytest

import bench
from bench.config.overrides import parse_assignments, parse_sweeps, read_config, sweep_points
from bench.config.resolve import SettingsLayer, check_keys, preset_layer, resolve_method
from bench.plugins.registry import discover

PARAMS = {name: found.cls.Params for name, found in discover().methods.items()}
CARD = SettingsLayer("tuned", {"lr": "0.5", "hidden": "64", "graphsage.lr": "0.3"})


def resolve(name, *user):
    return resolve_method(
        name, PARAMS[name], [CARD, SettingsLayer("user", parse_assignments(user))]
    )


def test_later_layers_win_and_within_one_the_methods_own_key():
    assert [resolve(name)[0].lr for name in ("graphsage", "yoso")] == [0.3, 0.5]
    assert resolve("graphsage", "lr=0.1")[0].lr == 0.1
    assert resolve("graphsage", "graphsage.lr=0.2", "lr=0.1")[0].lr == 0.2


@pytest.mark.parametrize(
    ("name", "user", "source"),
    [
        ("graphsage", "split=public", "tuned"),
        ("graphsage", "yoso.rank=4", "tuned"),
        ("graphsage", "epochs=3", "user"),
        ("yoso", "task=link", "default"),
        ("yoso", "yoso.rank=4", "user"),
    ],
)
def test_where_settings_came_from(name, user, source):
    assert resolve(name, user)[2] == source


def test_values_as_people_type_them(tmp_path):
    settings, params, _ = resolve(
        "graphsage", "graphsage.fanouts=[5, 3]", "max_steps=none", "lr = 1e-3"
    )
    assert (params.fanouts, settings.max_steps, settings.lr) == ((5, 3), None, 0.001)
    path = tmp_path / "settings.yaml"
    path.write_text(
        "precompute: on\r\nweight_decay: 5e-4\r\ngraphsage:\r\n  fanouts: [4, 2]\r\n", "utf-8-sig"
    )
    settings, params, _ = resolve_method(
        "graphsage", PARAMS["graphsage"], [SettingsLayer("user", read_config(path))]
    )
    assert (settings.precompute, settings.weight_decay, params.fanouts) == ("on", 5e-4, (4, 2))


def test_sweeps_multiply():
    sweep = parse_sweeps(["lr=0.1,0.2", "graphsage.fanouts=[5,5],[2,2]"])
    assert len(sweep_points(sweep)) == 4
    assert sweep_points(sweep)[1] == {"lr": "0.1", "graphsage.fanouts": ["2", "2"]}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epoch=3", "the nearest is 'epochs'"),
        ("measurements=3", "the nearest is 'yoso.measurements'"),
        ("yosso.rank=3", "the nearest is 'yoso.rank'"),
        ("yoso.hidden=3", "all share it; set hidden"),
        ("dropout=1", "dropout=1 is not valid: it should be less than 1"),
        ("lr=nan", "finite"),
        ("ladies.lr=0", "ladies.lr=0 is not valid"),
        ("yoso.forward=exat", "the nearest is 'exact'"),
        ("graphsage.fanouts=5,0", "greater than 0"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_bad_settings_name_their_cause(assignment, message):
    with pytest.raises(bench.BadInput, match=message):
        check_keys(parse_assignments([assignment]), PARAMS)


@pytest.mark.parametrize(
    ("dataset", "task", "column", "measurements"),
    [
        ("reddit-saint", "node", "reddit", "256"),
        ("ogbn-products", "node", "ogbn-products", "512"),
        ("cora", "node", "ogbn-arxiv", "128"),
        ("cora", "link", "ogbl-ppa", "128"),
        ("ogbl-citation2", "link", "ogbl-citation2", "512"),
    ],
)
def test_the_papers_preset_says_which_column_it_took(dataset, task, column, measurements):
    layer, notice = preset_layer("paper", dataset, task)
    check_keys(layer.values, PARAMS)
    assert column in notice and layer.values["yoso.measurements"] == measurements
    assert layer.values.get("link_loss") == ("cosine" if task == "link" else None)
