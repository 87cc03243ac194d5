"""Take a full-size synthetic stand-in through every stage, and record time and peak memory.

    python benchmarks/full_size.py reddit --work DIR

The stand-in is written once in its publisher's format and served on loopback. Each pass starts
with no data and an empty cache, and writes DIR/NAME/stages.csv.
"""

import argparse
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import psutil
import yaml
from full_size_standins import STAND_INS

LINK_STEPS = 20
POLL_S = 0.05
ALL_RUNS = "all runs, with start-up and figures"

Samples = list[tuple[float, int]]  # the clock, and the resident bytes of a process and its children


class Server(ThreadingHTTPServer):
    sent_at = 0.0


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        super().do_GET()
        self.server.sent_at = time.perf_counter()

    def log_message(self, *_: object) -> None:
        """The download prints its own progress."""


def watch(folder: Path, *arguments: str, allowed: tuple[int, ...] = (0,)) -> Samples:
    """Run `yoso-bench` in `folder`, with its own data root and cache."""
    places = {"YOSO_BENCH_DATA": str(folder / "data"), "YOSO_BENCH_CACHE": str(folder / "cache")}
    samples = [(time.perf_counter(), 0)]
    process = psutil.Popen(
        [sys.executable, "-m", "bench", *arguments],
        cwd=folder,
        env=os.environ | places | {"no_proxy": "127.0.0.1"},
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            samples.append((time.perf_counter(), sum(p.memory_info().rss for p in family)))
        time.sleep(POLL_S)
    if process.returncode not in allowed:
        sys.exit(f"`yoso-bench {arguments[0]}` ended with status {process.returncode}")
    return [*samples, (time.perf_counter(), 0)]


def stage(name: str, samples: Samples) -> dict:
    seconds, peak = samples[-1][0] - samples[0][0], max(size for _, size in samples)
    return {"stage": name, "status": "ok", "seconds": seconds, "peak_gb": peak / 1e9}


def load_stages(options: argparse.Namespace, folder: Path, archive: Path) -> list[dict]:
    with Server(("127.0.0.1", 0), partial(Handler, directory=archive.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        card = STAND_INS[options.dataset].card(folder.name, options.scale, url)
        (folder / "card.yaml").write_text(yaml.safe_dump(card))
        first = watch(folder, "fetch", "card.yaml")
        server.shutdown()
    cut = sum(clock < server.sent_at for clock, _ in first)
    return [
        stage(f"download ({archive.stat().st_size / 1e9:.2f} GB, loopback)", first[: cut + 1]),
        stage("unpack and convert", first[cut:]),
        stage("second load", watch(folder, "fetch", "card.yaml", "--offline")),
    ]


def training_stages(options: argparse.Namespace, folder: Path) -> list[dict]:
    arguments = ["run", "--dataset", "card.yaml", "--offline", "--seeds", "1", "--out", "results"]
    arguments += ["--set", "epochs=1", "--memory-gb", str(options.memory_gb)]
    is_link = STAND_INS[options.dataset].spec(options.scale).held_out_edges > 0
    if steps := options.max_steps or (LINK_STEPS if is_link else None):
        arguments += ["--set", f"max_steps={steps}"]
    for flag in ("methods", "threads", "timeout"):
        if value := getattr(options, flag):
            arguments += [f"--{flag}", value]
    whole = stage(ALL_RUNS, watch(folder, *arguments, allowed=(0, 1)))
    runs = pd.read_csv(folder / "results" / "runs.csv")
    rows = [
        {
            "stage": f"{run.method}, one epoch",
            "status": run.status,
            "seconds": run.total_s,
            "peak_gb": run.peak_rss_mb * 2**20 / 1e9,
            "prepare_s": run.prepare_s,
            "eval_s": run.eval_s,
            "steps": run.steps,
        }
        for run in runs.itertuples()
    ]
    return [*rows, whole, stage("figures", watch(folder, "plot", "results", "--out", "plots"))]


def markdown(stages: pd.DataFrame) -> str:
    def cell(column: str, value: object) -> str:
        if isinstance(value, str):
            return value
        return "" if pd.isna(value) else f"{value:,.{0 if column == 'steps' else 1}f}"

    rows = [[cell(*item) for item in row.items()] for row in stages.to_dict("records")]
    lines = [list(stages.columns), ["---"] * len(stages.columns), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", choices=STAND_INS)
    parser.add_argument("--work", type=Path, required=True, help="needs 15 GB of disk at full size")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the nodes and edges")
    parser.add_argument("--until", choices=("write", "load"), help="stop after that stage")
    parser.add_argument("--max-steps", type=int, help=f"default: {LINK_STEPS} for links, else all")
    parser.add_argument("--memory-gb", type=float, default=16)
    for flag in ("--methods", "--threads", "--timeout"):
        parser.add_argument(flag, help="as for `yoso-bench run`")
    options = parser.parse_args()
    if not 0.001 <= options.scale <= 1:
        parser.error("--scale should be from 0.001 to 1")
    return options


def main() -> None:
    options = parse_options()
    name = f"synthetic-{options.dataset}-files"
    name += "" if options.scale == 1 else f"-x{options.scale:g}"
    folder, archive = options.work.resolve() / name, options.work.resolve() / f"{name}.zip"
    folder.mkdir(parents=True, exist_ok=True)
    if not archive.exists():
        print(f"writing {archive}", file=sys.stderr)
        with ProcessPoolExecutor(1) as pool:  # so that its memory is given back
            pool.submit(STAND_INS[options.dataset].write, options.scale, archive).result()
    if options.until == "write":
        return

    for part in ("data", "cache", "results", "plots"):
        shutil.rmtree(folder / part, ignore_errors=True)
    try:
        rows = load_stages(options, folder, archive)
        if options.until != "load":
            rows += training_stages(options, folder)
    finally:
        # Away from its card, a folder with the real counts could be taken for the real dataset.
        for part in ("data", "cache"):
            shutil.rmtree(folder / part, ignore_errors=True)
    stages = pd.DataFrame(rows)
    stages.assign(dataset=name, synthetic=True).to_csv(folder / "stages.csv", index=False)
    print(f"{name} (synthetic)\n\n{markdown(stages)}")

    excused = stages["stage"].str.startswith("full-batch") & (stages["status"] == "oom")
    # Each run has its own row; their joint peak includes a run that was stopped at the limit.
    excused |= stages["stage"] == ALL_RUNS
    missed = ~excused & ((stages["status"] != "ok") | (stages["peak_gb"] > options.memory_gb))
    if missed.any():
        sys.exit(f"failed or over {options.memory_gb:g} GB: {'; '.join(stages['stage'][missed])}")


if __name__ == "__main__":
    main()
