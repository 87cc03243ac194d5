"""`yoso-bench claims`."""

from bench.cli.commands.plot import Folders, Target


def command(folders: Folders, target: Target = None) -> None:
    """Set the YOSO paper's claims beside what was measured. Exits 0 whatever the verdicts."""
    from bench.results.claims import paper
    from bench.results.claims_tables import claims_tables
    from bench.results.read import read_results

    tables = claims_tables(read_results(*folders), target)
    for table in tables:
        table.show()
    if not tables:
        print(f"There is no run of {paper()['method']}, so there is no claim to check.")
