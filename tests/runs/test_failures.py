"""However a run ends, it becomes a row, and the others go on."""

import os

import pytest

from support.campaigns import Campaign

ENDINGS = {
    "raise": ("failed", "KeyError: 'no such thing' (probe.py, line"),
    "crash": ("failed", "SIGSEGV"),
    "exit": ("failed", "exited with status 3"),
    "diverge": ("diverged", "nan"),
    "allocate": ("oom", "allocate"),
    "hog": ("oom", "memory limit of 1 GB"),
    "train": ("ok", ""),
}


def test_each_ending_has_its_status_and_only_some_are_retried(tmp_path):
    campaign, sweep = Campaign(tmp_path), {"probe.act": list(ENDINGS)}
    first = campaign.run(sweep=sweep, memory_gb=1)
    for run, (status, cause) in zip(
        first.fillna({"error": ""}).itertuples(), ENDINGS.values(), strict=True
    ):
        assert run.status == status
        assert cause in run.error
    table = zip(*map(campaign.column, ("status", "test_score", "total_s")), strict=True)
    assert {(s == "ok", score != "", time != "") for s, score, time in table} == {
        (True, True, True),
        (False, False, False),
    }

    second = campaign.run(sweep=sweep, memory_gb=1)
    repeated = second["finished_at"] != first["finished_at"]
    assert list(repeated) == [status == "failed" for status, _ in ENDINGS.values()]
    assert len(campaign.column("status")) == len(ENDINGS)


@pytest.mark.parametrize(
    ("act", "status", "limit", "low", "high"),
    [("sleep", "timeout", "timeout", 0.2, 0.3), ("allocate", "oom", "memory_gb", 2, 3)],
)
def test_a_run_that_met_a_limit_repeats_only_under_a_higher_one(
    tmp_path, act, status, limit, low, high
):
    campaign = Campaign(tmp_path)
    runs = [campaign.run(settings={"probe.act": act}, **{limit: x}) for x in (low, low, high)]
    first, same, higher = (run["finished_at"][0] for run in runs)
    assert first == same != higher
    assert campaign.column("status") == [status]


def test_a_plugin_edited_during_a_campaign_gives_no_row_under_its_old_hash(tmp_path):
    campaign = Campaign(tmp_path)
    edit = "\nif os.getpid() != PLANNER:\n    open(__file__, 'a').write('pass\\n')\n"
    campaign.plugin.write_text(
        campaign.plugin.read_text() + edit.replace("PLANNER", str(os.getpid()))
    )
    (error,) = campaign.run()["error"]
    assert "changed after the command started" in error
    assert campaign.trained == []


@pytest.mark.slow
def test_a_run_that_is_cut_off_keeps_its_best_score_in_view(tmp_path, capsys):
    campaign = Campaign(tmp_path)
    hang = "        import time; time.sleep(120)\n"
    campaign.plugin.write_text(
        campaign.plugin.read_text().replace(
            '        return {"cores', hang + '        return {"cores'
        )
    )
    campaign.run(methods=["graphsage"])  # or compiling could take the whole limit
    (run,) = campaign.run(timeout=8).itertuples()
    assert (run.status, run.test_score, run.validations) == ("timeout", None, 1)
    assert f"it had valid {run.valid_score:.3f}" in capsys.readouterr().err
