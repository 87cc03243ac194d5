"""`yoso-bench check`."""

import faulthandler
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from bench.errors import BadInput


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="The .py file of a plug-in.")],
) -> None:
    """Test the methods and models in FILE against the contract, and say what to mend."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    # Blocks are validated before they reach our kernels, but the file may bring its own.
    with ProcessPoolExecutor(1, get_context("spawn"), faulthandler.enable) as pool:
        try:
            passed = pool.submit(_report, file).result()
        except BrokenProcessPool:
            passed = False
            print(
                "FAIL  the method ended its process. If a numba kernel crashed it, take out "
                "cache=True and parallel=True, and find the bad index with:\n"
                f"  NUMBA_BOUNDSCHECK=1 yoso-bench check {shlex.quote(str(file))}",
                file=sys.stderr,
            )
    raise Exit(int(not passed))


def _report(file: Path) -> bool:
    from bench.checking.rules import check_plugin
    from bench.plugins.origins import why_unavailable
    from bench.plugins.registry import discover

    entries = discover([file]).defined_in(file)
    passed = True
    for entry in entries:
        if reason := why_unavailable(entry.kind):
            raise BadInput(f"{entry.kind.name} is unavailable: {reason}")
        print(entry.kind.name, flush=True)
        for rule, status, text in check_plugin(entry.kind):
            passed &= status != "fail"
            mark = "FAIL" if status == "fail" else status
            print(f"  {mark:<6}{rule:<13}{text}".rstrip(), flush=True)
    return passed
