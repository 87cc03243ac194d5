import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.transforms import Bbox

from bench.errors import BadInput
from bench.report.bars import figure2
from bench.report.curves import figure3, loss_curve, score_curve
from bench.report.reconstruction import figure5
from bench.report.sweep import figure4
from bench.report.tradeoff import figure1
from bench.results.warnings import FEW_SEEDS
from support.figures import drawn_texts, names, words
from support.results import GPU, METHODS, as_read, crowded_field, made_up_run, size_sweep

FIGURES = (figure1, figure2, figure3, figure4, figure5)
NAME = r"_my $\frac$ sampler"


@pytest.fixture(scope="module")
def hard_results():
    """Close methods with stragglers, one 100 times as slow, failures and an odd name."""
    marks = {"synthetic": True, "random_features": True}
    records = crowded_field(**marks) + size_sweep([0.7, 0.8, 0.85, 0.86], [4, 3, 2, 1], **marks)
    records += [made_up_run(NAME, **marks), made_up_run("ladies", 3, status="oom", **marks)]
    records += [made_up_run("broken", status="diverged", **marks)]
    records += size_sweep([0] * 5, [0] * 5, seeds=1, status="timeout", **marks)[-2:]
    return as_read(records)


@pytest.fixture(scope="module")
def hard_case(hard_results):
    return {draw: draw(hard_results) for draw in FIGURES}


@pytest.mark.parametrize("draw", FIGURES)
def test_no_text_covers_another_or_leaves_the_page(hard_case, draw):
    figure = hard_case[draw]
    texts = drawn_texts(figure)
    assert len(texts) > 20
    for (first, box), (second, other) in combinations(texts, 2):
        assert not box.padded(-0.5).overlaps(other.padded(-0.5)), (first, second)
    for text, box in texts:
        assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), text


@pytest.mark.parametrize("draw", FIGURES)
def test_every_figure_carries_its_caveats_and_failures(hard_case, draw):
    text = words(hard_case[draw])
    expected = ["synthetic", "random features", "Some CPU", "serial, no prefetch"]
    if draw in (figure1, figure2, figure4):
        expected.append("Mem2GPU is reading the features")
    if draw in (figure4, figure5):
        expected.append("timeout")
    else:
        expected += ["(1 of 4 oom)", "diverged", NAME.replace("$", r"\$")]
    assert [phrase for phrase in expected if phrase not in text] == []


def test_figure1_names_every_point_and_no_name_covers_an_error_bar(hard_case):
    axes = hard_case[figure1].axes[0]
    assert len(names(axes)) == len(METHODS) + 1
    segments = [segment for bars in axes.collections for segment in bars.get_segments()]
    assert len(segments) > len(METHODS)
    for text, box in drawn_texts(hard_case[figure1]):
        for segment in segments:
            assert not box.overlaps(Bbox(axes.transData.transform(segment))), text


def test_no_band_is_clipped(hard_case):
    for axes in hard_case[figure3].axes:
        corners = np.vstack([band.get_paths()[0].vertices for band in axes.collections])
        assert len(axes.collections) >= len(METHODS) - 1
        for (low, high), values in zip((axes.get_xlim(), axes.get_ylim()), corners.T, strict=True):
            assert low <= values.min() and values.max() <= high


@pytest.mark.parametrize("draw", FIGURES)
def test_titles_and_footnotes_can_be_left_out(draw):
    results = as_read(size_sweep([0.7, 0.8], [2, 1], ["exact"], seeds=1)[:1])
    text = words(draw(results, titles=False, notes=False))
    assert not any(word in text for word in ("toy", "Some CPU", "against", "Training loss"))
    assert ("(b)" in text) == (draw in (figure1, figure3))


def test_bars_are_the_mean_phases_and_a_far_longer_one_keeps_its_proportions():
    records = [made_up_run(seed=s, phases=(1, 2, 3, 3 + 2 * s), **GPU) for s in (0, 1)]
    figure = figure2(as_read([*records, made_up_run("yoso", phases=(500, 0, 250, 250), **GPU)]))
    bars = figure.axes[0].patches
    assert [(bar.get_x(), bar.get_width()) for bar in bars[:4]] == [(0, 1), (1, 2), (3, 3), (6, 4)]
    assert [bar.get_width() for bar in bars[4:]] == pytest.approx([6, 0, 3, 3])
    assert bars[0].get_hatch()
    assert bars[0].get_facecolor() == bars[1].get_facecolor()
    text = words(figure)
    assert all(phrase in text for phrase in ("10.0 30%", "1,000 50%", "A broken bar"))
    assert "On a CPU" not in text


def test_a_bar_is_the_median_seeds_time_to_the_target_and_a_miss_is_marked():
    def runs(method, curve, scales):
        phases = [(2, 4 * k, 0, 8 * k) for k in scales]
        return [
            made_up_run(method, s, 0.9, p, curve=curve, target=0.8) for s, p in enumerate(phases)
        ]

    records = runs("graphsage", [0.5, 0.6, 0.8, 0.9], (1, 9, 2)) + runs("yoso", [0.7], (1, 1, 1))
    records += runs("ladies", [0.8, 0.9, 0.9, 0.9], (1, 1, 1))
    for axes in (figure1(as_read(records)).axes[1], figure2(as_read(records)).axes[0]):
        assert [t.get_text() for t in axes.get_yticklabels()] == ["LADIES", "GraphSAGE", "YOSO"]
        assert [bar.get_width() for bar in axes.patches] == [2, 1, 0, 2, 2, 6, 0, 12, 2, 4, 0, 8]
        assert [bar.get_alpha() < 1 for bar in axes.patches[::4]] == [False, False, True]
        assert {"5.00", "20.0", "missed"} <= {text.get_text() for text in axes.texts}


@pytest.mark.parametrize("draw", FIGURES)
@pytest.mark.parametrize(("graphs", "methods"), [(7, 2), (1, 90)])
@pytest.mark.slow
def test_no_figure_is_over_one_and_a_half_times_as_tall_as_wide(draw, graphs, methods):
    records = []
    for name in map(str, range(graphs)):
        records += [made_up_run(f"a long name, number {n}", dataset=name) for n in range(methods)]
        records += size_sweep([0.7, 0.8], [2, 1], seeds=1, dataset=name)
    width, height = draw(as_read(records)).get_size_inches()
    assert height <= 1.5 * width


def history(**columns):
    return pd.DataFrame(columns).reindex(
        columns=["epoch", "passes", "loss", "clock_s", "prepare_s", "valid_score"]
    )


def test_losses_are_drawn_by_passes_over_what_every_seed_ran():
    first = history(epoch=[1, 1, 3], passes=[0.5, 1, 3], loss=[4, 3, 1])
    second = history(epoch=[1, 2], passes=[0.75, 2], loss=[7, 2])
    passes, losses = loss_curve([first, second])
    assert (passes.tolist(), losses.tolist()) == ([0.75, 1, 2], [[3.5, 3, 2], [7, 6, 2]])
    epochs, losses = loss_curve([history(epoch=[1, 2], loss=[4, 2]), history(epoch=[3], loss=[6])])
    assert (epochs.tolist(), losses.tolist()) == ([3], [[2], [6]])


def test_a_seed_keeps_its_best_score_after_it_stopped():
    early = history(clock_s=[1, 2, 3], valid_score=[0.3, 0.8, 0.5])
    late = history(clock_s=[2.5, 6], valid_score=[0.2, 0.9])
    times, scores = score_curve([early, late])
    assert (times.tolist(), scores.tolist()) == ([2.5, 3, 6], [[0.8, 0.8, 0.8], [0.2, 0.2, 0.9]])


def test_figure4_draws_a_sweep_of_any_setting():
    records = [
        made_up_run(score=score, settings={"graphsage.fanouts": fanouts}, sweep="graphsage.fanouts")
        for score, fanouts in ((0.8, [25, 10]), (0.6, [5, 5]))
    ]
    figure = figure4(as_read(records))
    above, below = figure.axes
    assert list(above.lines[0].get_ydata()) == [0.6, 0.8]
    assert [label.get_text() for label in below.get_xticklabels()] == ["5,5‡", "25,10‡"]
    assert FEW_SEEDS in " ".join(figure.get_supxlabel().split()).partition("‡")[2]


def test_figure5_has_one_colour_scale(hard_case):
    meshes = [axes.collections[0] for axes in hard_case[figure5].axes[:-1] if axes.collections]
    assert [mesh.get_array().shape for mesh in meshes] == [(10, 10)] * 8
    [(_, top)] = {mesh.get_clim() for mesh in meshes}
    assert top == max(mesh.get_array().max() for mesh in meshes)
    assert "measurements=64" in words(hard_case[figure5])
    assert "error 4.00 κ 30.0" in words(hard_case[figure5])


@pytest.mark.parametrize("draw", [figure3, figure4, figure5])
def test_a_figure_without_its_data_says_what_it_needs(draw):
    frame = pd.DataFrame([made_up_run(details='{"difference": "large"}')[0]])
    with pytest.raises(BadInput, match=r"Figure \d needs"):
        draw(frame)


@pytest.mark.parametrize(
    ("difference", "panels"), [([[float("nan"), 5e-324]], 2), ([[]], 1), ([[10**400]], 1)]
)
def test_figure_5_draws_or_passes_over_whatever_a_method_reports(difference, panels):
    odd = json.dumps({"difference": difference, "relative_error": [1, 2]})
    usual = json.dumps({"difference": [[0.0]]})
    runs = [made_up_run("mine", details=odd, label="x " * 9999), made_up_run("yoso", details=usual)]
    assert len(figure5(as_read(runs)).subfigs[0].subfigs) == panels
