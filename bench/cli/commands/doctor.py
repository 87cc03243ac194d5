"""`yoso-bench doctor`."""

from pathlib import Path

from typer import Exit

from bench.cli import options


def command(device: options.Device = "auto", data_root: options.DataRoot = None) -> None:
    """Check the device, driver, threads, memory, disk and extras, without the network."""
    from bench.data.cache import cache_root
    from bench.data.obtain import download_root
    from bench.runs.doctor import examine

    folders = {
        "datasets": download_root(data_root),
        "cache": cache_root(),
        "results": Path("results"),
    }
    faults = 0
    for topic, verdict, text in examine(device, folders):
        print(f"{verdict:<6}{topic:<10}{text}", flush=True)
        faults += verdict == "fault"
    raise Exit(int(faults > 0))
