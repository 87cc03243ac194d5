import pytest

from bench.config.resolve import Layer
from bench.data.cards import all_cards
from bench.data.load import load_dataset
from bench.errors import BadInput
from bench.runs.plan import plan_runs
from bench.sampling.registry import discover

TUNED = ("cora", "citeseer", "pubmed", "amazon-computers")


def plan(dataset, methods, values=(), **more):
    return plan_runs(dataset, discover(), methods, 1, [Layer("user", dict(values))], **more)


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
    sources = {spec.columns["settings_source"] for spec in plan(dataset, None).specs}
    assert sources == {"tuned"}
    (yoso,) = plan(dataset, ["yoso"], preset="paper").specs
    assert (yoso.params["measurements"], yoso.params["rank"]) == (128, 64)
