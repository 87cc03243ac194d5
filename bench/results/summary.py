"""What the terminal shows after a run."""

from rich.console import Console
from rich.text import Text

from bench.results.answers import answers
from bench.results.groups import compare
from bench.results.ranking import Ranking
from bench.results.read import Source, as_results
from bench.results.scores import summary_table
from bench.results.target import find_target


def print_summary(source: Source) -> None:
    """Print a table and the winners for each dataset and machine, sweeps included."""
    results, console = as_results(source), Console()
    for comparison in compare(results.runs):
        ranking = Ranking(comparison, results, find_target(comparison))
        summary_table(ranking).show()
        if comparison.finished:
            console.print()
            for answer in answers(ranking):
                verdict = ", ".join(filter(None, [answer.winner, answer.figure]))
                text = " ".join([f"{verdict}.", *answer.remarks])
                console.print(Text.assemble((f"{answer.question}: ", "bold"), text))
