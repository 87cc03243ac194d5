"""The split in a user's node table: a column of parts, or a column of flags for each part."""

from collections.abc import Mapping, Sequence

import numpy as np

from bench.data.dataset import NodeSplit
from bench.data.read_keys import ReadKeys, flag
from bench.data.readers.columns import NOTHING, Column
from bench.data.readers.feature_columns import is_vector, read_vectors
from bench.errors import BadInput, quote

NO_PART = -1
PARTS = {
    **dict.fromkeys(("train", "training", "tr"), 0),
    **dict.fromkeys(("val", "valid", "validation", "va", "dev"), 1),
    **dict.fromkeys(("test", "testing", "te"), 2),
}
FLAGS = {
    **dict.fromkeys(("true", "1", "1.0", "1,0", "yes", "y", "t", "x"), 1),
    **dict.fromkeys(("false", "0", "0.0", "0,0", "no", "n", "f", ""), 0),
}
_LEFT_OUT = dict.fromkeys((*NOTHING, "unlabelled", "unlabeled", "unused", "unknown"), NO_PART)


def mask_of(column: Column) -> tuple[int, str] | None:
    """The part and the number of the split, from a name such as `val_mask_3` or `is_train`."""
    words = [word for word in column.words if word not in ("mask", "masks", "is", "in", "set")]
    number = words.pop() if words and words[-1].isdigit() else ""
    word = "".join(words).removesuffix("mask")
    return (PARTS[word], number) if word in PARTS and len(word) > 2 else None


def read_splits(parts: Sequence[Column], masks: Sequence[Column], keys: ReadKeys) -> np.ndarray:
    """A row for each split, with 0, 1 or 2 for training, validation and test, or NO_PART."""
    by_name = [_read_parts(column, keys) for column in parts]
    by_flags = [split for triple in _triples(masks, keys) for split in _read_masks(triple)]
    if parts and masks and not np.array_equal(by_name, by_flags):
        raise BadInput(
            f"{parts[0].table.path} has two splits that differ, in {parts[0]} and in the masks; "
            f"add {flag('split', parts[0].key)} or {flag('masks', *(c.key for c in masks[:3]))}"
        )
    return np.array(by_name or by_flags, np.int8)


def look_up(column: Column, meanings: Mapping[str, int], advice: str) -> np.ndarray:
    values, codes = column.distinct()
    for code, value in enumerate(values):
        if value.lower() not in meanings:
            raise column.fault(int(np.argmax(codes == code)), advice.replace("{}", quote(value), 1))
    return np.array([meanings[value.lower()] for value in values], np.int8)[codes]


def _read_parts(column: Column, keys: ReadKeys) -> np.ndarray:
    words = PARTS
    if keys.parts:
        words = {"-1": NO_PART} | {word.lower(): part for part, word in enumerate(keys.parts)}
        words |= {f"{word}.0": part for word, part in words.items()}
    advice = (
        f"the split {{}} should be {', '.join(keys.parts or NodeSplit._fields)} or empty; "
        f"other words for the three are given like {flag('parts', '0', '1', '2')}"
    )
    return look_up(column, _LEFT_OUT | words, advice)


def _triples(masks: Sequence[Column], keys: ReadKeys) -> list[list[Column]]:
    """Columns whose names do not tell their parts are taken in the order of `read.masks`."""
    if keys.masks and len(masks) == 3 and len(keys.masks) == 3:
        return [list(masks)]
    groups: dict[str, list[tuple[int, Column]]] = {}
    for column in masks:
        part, number = mask_of(column) or (NO_PART, "")
        groups.setdefault(number, []).append((part, column))
    for group in groups.values():
        group.sort(key=lambda entry: entry[0])
        if [part for part, _ in group] != [0, 1, 2]:
            raise BadInput(
                f"{masks[0].table.path} has the masks {', '.join(str(c) for _, c in group[:5])}, "
                f"and a split needs one each for train, valid and test; name them like "
                f"{flag('masks', 'a', 'b', 'c')}, or have a seeded split made with {flag('masks')}"
            )
    return [[c for _, c in groups[key]] for key in sorted(groups, key=lambda key: int(key or 0))]


def _read_masks(triple: list[Column]) -> np.ndarray:
    """A mask's cell may be a vector, with a flag for each split."""
    flags = []
    for column in triple:
        if is_vector(column):
            values = read_vectors(column).T
            for row in np.flatnonzero(~np.isin(values, (0, 1)).all(axis=0))[:1]:
                raise column.fault(row, f"the mask {column} should hold only 0s and 1s")
        else:
            values = look_up(column, FLAGS, f"the mask {column} is {{}}, not true or false")[None]
        flags.append(values != 0)
    if len({len(values) for values in flags} - {1}) > 1 or len({c.table for c in triple}) > 1:
        raise BadInput(f"the masks {', '.join(map(str, triple))} differ in their file or length")
    masks = np.stack(np.broadcast_arrays(*flags))
    for row in np.flatnonzero((masks.sum(axis=0) > 1).any(axis=0))[:1]:
        raise triple[0].fault(row, "the masks put this node in two parts of the split")
    return parts_of(masks)


def parts_of(masks: np.ndarray) -> np.ndarray:
    """From the training, validation and test masks, stacked."""
    return np.where(masks.any(axis=0), masks.argmax(axis=0), NO_PART)
