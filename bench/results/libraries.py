"""Which of the versions that rows name keep them apart."""

import json

import pandas as pd

# Every run depends on these. Any other library serves some methods or metrics only.
CORE_LIBRARIES = ("python", "torch", "numba", "numpy", "scipy")


def libraries_of(versions: str | None) -> dict[str, str]:
    """From a cell of `versions`. The harness is in `code`, and Python's patches do not count."""
    found = {name: str(version) for name, version in json.loads(versions or "{}").items()}
    found.pop("yoso-bench", None)
    if "python" in found:
        found["python"] = ".".join(found["python"].split(".")[:2])
    return found


def version_table(runs: pd.DataFrame) -> pd.DataFrame:
    """A column for each library, which is missing where a run does not name it."""
    parsed = {text: libraries_of(text) for text in runs["versions"].unique()}
    return pd.DataFrame([parsed[text] for text in runs["versions"]], runs.index, dtype=object)


def core_versions(table: pd.DataFrame) -> pd.Series:
    return _joined(table.reindex(columns=list(CORE_LIBRARIES)))


def other_versions(table: pd.DataFrame, methods: pd.Series) -> pd.Series:
    """Those of which the runs of one method name several.

    The first release named all that was installed, so naming one more is no difference.
    """
    others = table.drop(columns=list(CORE_LIBRARIES), errors="ignore")
    for name in others:
        several = others[name].groupby(methods).transform("nunique") > 1
        others[name] = others[name].where(several)
    return _joined(others)


def _joined(table: pd.DataFrame) -> pd.Series:
    rows = (zip(table.columns, row, strict=True) for row in table.to_numpy())
    texts = [json.dumps({k: v for k, v in row if pd.notna(v)}, sort_keys=True) for row in rows]
    return pd.Series(texts, table.index, dtype=str)
