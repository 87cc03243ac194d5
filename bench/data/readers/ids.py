"""Node ids, which are text. One that a program has spelt in another way is still the same node."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.readers.columns import Cells, encode, matches, to_numpy

INTEGER = r"-?\d+"
# pandas writes 7.0 in a column with gaps, R writes 1e+05, and numpy.savetxt 7.000e+00.
AS_FLOAT = r"-?\d+[.,]0+|-?\d([.,]\d+)?(e\+[01]|E\+0)\d"
# A spreadsheet shows a long number like this, and saves what it shows.
ROUNDED = r"\d([.,]\d+)?E\+[1-9]\d"
TOTAL = r"(?i:(grand |sub)?totals?|sum|mean|average|count):?"


def usual_spelling(ids: Cells, only_among_numbers: bool = True) -> Cells:
    """Composed accents, and 7 for 7.0 where all ids are whole numbers."""
    if not pc.all(pc.string_is_ascii(ids), min_count=0).as_py():
        ids = pc.utf8_normalize(ids, "NFC")
    floats = matches(ids, AS_FLOAT)
    if not floats.any():
        return ids
    values = [Decimal(text.replace(",", ".")) for text in ids.filter(floats).to_pylist()]
    is_whole = all(value == int(value) for value in values)
    if only_among_numbers and not (is_whole and (floats | matches(ids, INTEGER)).all()):
        return ids
    spelt = [str(int(value) if value == int(value) else value) for value in values]
    return pc.replace_with_mask(ids, pa.array(floats), pa.array(spelt, ids.type))


def positions(ids: Cells, among: Cells) -> np.ndarray:
    """Each id's place among the others, or -1."""
    found = pc.index_in(ids, value_set=among)
    if found.null_count:
        found = pc.coalesce(found, pc.index_in(usual_spelling(ids, False), value_set=among))
    return to_numpy(pc.fill_null(found, -1))


def in_order(ids: Cells) -> Cells:
    """By length and then by text, which puts numbers in their own order."""
    keys = pa.table({"length": pc.utf8_length(ids), "text": ids})
    return ids.take(pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")]))


def numbered(start: int, stop: int) -> Cells:
    return pa.array(np.arange(start, stop)).cast(pa.string())


def look_alikes(ids: Cells) -> list[str]:
    """Two ids that differ only in case, spacing or the width of their letters, if any do."""
    folded = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
    _, codes = encode(pc.replace_substring_regex(folded, r"\s+", " "))
    counts = np.bincount(codes)
    return ids.filter(codes == counts.argmax())[:2].to_pylist() if counts.max() > 1 else []
