"""Commands that are interrupted, killed or doubled, as real processes."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from support.campaigns import Campaign, wait_until, yoso_bench

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and devices")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("ending", ["ctrl-c", "kill -9"])
@pytest.mark.slow
def test_a_stopped_command_leaves_no_process_and_resumes(tmp_path, ending):
    campaign = Campaign(tmp_path)
    (tmp_path / "hang1").touch()
    command = campaign.start("--seeds", 3)
    wait_until(lambda: (tmp_path / "hanging").exists() or command.poll() is not None)
    family = psutil.Process(command.pid).children(recursive=True)
    assert "sleep" in [process.name() for process in family]
    if ending == "ctrl-c":
        os.killpg(command.pid, signal.SIGINT)
    else:
        command.kill()
    # Well short of the probe's sleep, after which orphans would end by themselves.
    messages = command.communicate(timeout=60)[1]
    wait_until(lambda: not any(map(is_alive, family)), seconds=30)
    assert "Traceback" not in messages
    if ending == "ctrl-c":
        assert command.returncode == 130
        assert messages.splitlines()[-1].startswith("interrupted")
    assert campaign.column("seed") == campaign.column("seed", "epochs.csv") == ["0"]

    (tmp_path / "hang1").unlink()
    campaign.run(seeds=3)
    assert campaign.trained == [0, 1, 1, 2]
    assert campaign.column("seed") == ["0", "1", "2"]


@pytest.mark.slow
def test_two_commands_share_a_folder_and_no_run(tmp_path):
    campaign = Campaign(tmp_path)
    (tmp_path / "wait0").touch()
    with ThreadPoolExecutor() as pool:
        try:
            first = pool.submit(campaign.run, seeds=3)
            wait_until(lambda: campaign.trained == [0])
            second = campaign.start("--seeds", 3)
            assert any(line.startswith("waiting for") for line in second.stderr)
        finally:
            (tmp_path / "wait0").unlink()
    second.communicate()
    assert second.returncode == 0
    assert campaign.trained == [0, 1, 2]
    assert list(first.result()["run_id"]) == campaign.column("run_id")


@pytest.mark.parametrize("full_for", ["the record", "runs.csv"])
@pytest.mark.slow
def test_a_full_disk_leaves_whole_tables_and_resumes(tmp_path, capsys, full_for):
    campaign = Campaign(tmp_path)
    ids = list(campaign.run(seeds=2, out=tmp_path / "elsewhere")["run_id"])
    campaign.run()
    before = (campaign.out / "runs.csv").read_bytes()
    (tmp_path / "log").write_text("")
    (tmp_path / "wait1").touch()
    name = f"runs/.{ids[1]}.json.partial" if full_for == "the record" else "..runs.csv.seal.partial"

    def fill_disk_during_the_run():
        wait_until(lambda: campaign.trained == [1])
        (campaign.out / name).symlink_to("/dev/full")
        (tmp_path / "wait1").unlink()

    with ThreadPoolExecutor() as pool:
        pool.submit(fill_disk_during_the_run)
        assert yoso_bench(*campaign.words("run", "--seeds", 2)) == 1
    assert capsys.readouterr().err.splitlines()[-1].endswith(": No space left on device")
    assert (campaign.out / "runs.csv").read_bytes().startswith(before)
    assert campaign.column("run_id") == campaign.column("run_id", "epochs.csv")

    campaign.run(seeds=2)
    assert campaign.trained == ([1, 1] if full_for == "the record" else [1])
    assert campaign.column("run_id") == campaign.column("run_id", "epochs.csv") == ids
