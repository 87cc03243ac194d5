"""The table that the terminal shows after a run."""

import pandas as pd

from bench.results.groups import compare
from bench.results.read import as_results
from bench.results.scores import cost_table


def print_summary(runs: pd.DataFrame) -> None:
    """Print a table for each dataset and machine in the frame that `bench.run` returns."""
    for comparison in compare(as_results(runs).runs):
        cost_table(comparison).show()
