import pytest

import bench
from bench.report.regimes import describe, find_grids, regimes
from bench.report.style import NothingToDraw
from bench.results.ranking import rank
from bench.results.warnings import BUSY
from support.results import as_ranked, seeds, write_folder

CELLS = [(5, 32), (5, 512), (100, 32), (100, 512)]


def cell(degree, width, place="host", synthetic=True):
    """YOSO is first on dense graphs, and misses the target on sparse ones."""
    columns = {"dataset": f"g-{degree}-{width}", "synthetic": synthetic, "graph_nodes": 1000}
    columns |= {"mean_degree": degree, "feature_width": width, "target": 0.7}
    columns |= {"target_source": "card", "settings": {"features": place, "model": "gcn"}}
    yoso = seeds("yoso", [0.8 if degree > 5 else 0.6] * 3, times=[1, 1.1, 1.2], **columns)
    return yoso + seeds("graphsage", times=[4, 4.2, 4.4], **columns)


def test_each_cell_names_its_first_method_and_what_yoso_did(tmp_path):
    records = [r for place in ("disk", "host") for each in CELLS for r in cell(*each, place)]
    results = bench.read_results(write_folder(tmp_path, records))
    memory, disk = find_grids(rank(results))
    assert sorted(memory) == sorted(disk) == CELLS
    assert disk[5, 32].comparison.series[0].settings["features"] == "disk"
    assert memory[100, 32].by_time.winner.method == "yoso"
    first, *_, baseline, _ = describe(memory[100, 32])
    assert "YOSO, 1.1" in first and "GraphSAGE, 4.2" in baseline
    first, yoso, _ = describe(memory[5, 512])
    assert "GraphSAGE, 4.2" in first and "YOSO" in yoso and "0.600" in yoso

    figure = regimes(results)
    assert [len(axes.patches) for axes in figure.axes] == [4, 4]
    assert all("synthetic" in panel.get_suptitle() for panel in figure.subfigs)


@pytest.mark.parametrize("yoso_warnings", ["", BUSY])
def test_a_method_that_got_there_with_a_warning_is_not_said_to_have_missed(yoso_warnings):
    records = seeds("graphsage", times=[4] * 3, warnings=BUSY)
    records += seeds("yoso", times=[9] * 3, warnings=yoso_warnings)
    text = " ".join(describe(as_ranked(records, 0.7)))
    assert "ranked" in text and "got there" not in text


@pytest.mark.parametrize(("cells", "synthetic"), [(CELLS[:2], True), (CELLS, False)])
def test_one_degree_or_real_graphs_make_no_map(tmp_path, cells, synthetic):
    records = [r for each in cells for r in cell(*each, synthetic=synthetic)]
    with pytest.raises(NothingToDraw):
        regimes(write_folder(tmp_path, records))
