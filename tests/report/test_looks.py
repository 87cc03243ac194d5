from pathlib import Path

import yaml

import bench.methods
from bench.report.curves import figure3
from bench.report.looks import method_look, series_looks
from bench.report.sweep import figure4
from bench.report.tradeoff import figure1
from support.results import as_read, made_up_run

LISTED = yaml.safe_load(Path(bench.methods.__file__).with_name("looks.yaml").read_bytes())


def markers(figure):
    """The size of each (colour, marker) in the first panel."""
    lines = (line for line in figure.axes[0].lines if line.get_marker() not in ("None", ""))
    return {(line.get_color(), line.get_marker()): line.get_markersize() for line in lines}


def test_no_two_methods_look_alike_and_a_plug_in_is_like_no_built_in_one():
    built_in = [method_look(name, "baseline") for name in LISTED]
    others = [method_look(f"mine-{number}", "baseline") for number in range(20)]
    assert len({(look.colour, look.marker) for look in built_in + others}) == len(LISTED) + 20
    assert not {look.marker for look in built_in} & {look.marker for look in others}


def test_a_method_keeps_its_look_in_every_figure_and_company():
    alone = markers(figure4(as_read([made_up_run("mine", sweep="lr")])))
    # A subclass of GraphSAGE has its `order`.
    company = as_read([made_up_run("mine", order=0), made_up_run(), made_up_run("aaa")])
    for draw in (figure1, figure3):
        found = markers(draw(company))
        assert len(found) == 3 and alone.items() <= found.items()


def test_series_of_one_method_share_its_colour_and_marker_and_still_differ():
    [comparison] = as_read([made_up_run(settings={"lr": lr}) for lr in range(12)]).comparisons
    looks = series_looks(comparison.series, None).values()
    assert len({(look.colour, look.marker) for look in looks}) == 1 and len(set(looks)) == 12


def test_the_highlight_moves_and_no_colour_or_marker_does():
    results = as_read([made_up_run(), made_up_run("yoso")])
    plain, usual, chosen = (
        markers(figure1(results, highlight=name)) for name in ("none", None, "graphsage")
    )
    assert [usual[look] > size for look, size in plain.items()] == [False, True]
    assert [chosen[look] > size for look, size in plain.items()] == [True, False]
