import pytest

from bench.report.diagnosis import diagnosis_figure
from support.campaigns import Campaign, read_rows, yoso_bench


def test_the_figure_shows_the_csv_and_a_failure_costs_one_row(tmp_path):
    campaign = Campaign(tmp_path)
    campaign.settings |= {"max_steps": 2, "batch_size": 4096, "probe.act": "raise"}
    words = campaign.words("diagnose", "--methods", "probe,graphsage,sgc", "--repeats", 3)
    assert yoso_bench(*words, "--warm-epochs", 1, "--sweep", "graphsage.fanouts=[1,1],[4,4]") == 1

    failed, few, skipped, many = read_rows(campaign.out / "diagnosis.csv")
    assert (failed["status"], failed["output_bias2"]) == ("failed", "")
    assert skipped["status"] == "skipped"
    variances = [float(row["output_variance"]) for row in (many, few)]
    assert 0 < variances[0] < variances[1]
    assert (campaign.out / "diagnosis.png").read_bytes().startswith(b"\x89PNG")
    panel = diagnosis_figure(campaign.out / "diagnosis.csv").axes[1]
    assert sorted(panel.lines[0].get_ydata()) == pytest.approx(variances)
