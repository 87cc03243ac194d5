import pytest

from bench.results.sweeps import sweep_lines
from support.results import as_read, made_up_run


def found(records):
    return {each.title: [s.label for s in each.series] for each in as_read(records).comparisons}


@pytest.mark.parametrize(("key", "values"), [("model", ["gcn", "sage"]), ("depth", [2, 8])])
def test_two_models_are_never_ranked_together(key, values):
    first, second = ({key: value} for value in values)
    assert found([made_up_run(settings=first), made_up_run("ladies", settings=second)]) == {
        f"toy (full split, {key}={values[0]})": ["GraphSAGE"],
        f"toy (full split, {key}={values[1]})": ["LADIES"],
    }


def test_the_methods_under_two_values_of_a_shared_setting_are_two_comparisons():
    records = [
        made_up_run(method, settings={"features": place})
        for method in ("graphsage", "ladies")
        for place in ("host", "device")
    ]
    assert found(records) == {
        f"toy (full split, features={place})": ["GraphSAGE", "LADIES"]
        for place in ("host", "device")
    }


def test_a_sweep_stays_whole_and_with_the_comparison_of_its_model():
    records = [made_up_run(settings={"model": model, "hidden": 8}) for model in ("gcn", "sage")]
    records += [
        made_up_run(settings={"model": "sage", "hidden": width}, sweep="hidden")
        for width in (8, 16)
    ]
    results = as_read(records)
    (line,) = sweep_lines(results)
    assert line.values == ["8", "16"]
    assert line.comparison.key == results.comparisons[1].key != results.comparisons[0].key
