"""`yoso-bench claims`."""

from bench.cli.commands.plot import Folders


def command(folders: Folders) -> None:
    """Set the YOSO paper's claims beside what was measured. Exits 0 whatever the verdicts."""
    from bench.results.claims_tables import claims_tables
    from bench.results.read import read_results

    for table in claims_tables(read_results(*folders)):
        table.show()
