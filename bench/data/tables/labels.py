"""The labels in a user's table, and the part of the split that each row is in."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bench.data.advice import Doubt, Option, flag, option
from bench.data.dataset import UNLABELLED, NodeSplit
from bench.data.memory import require_memory
from bench.data.read_keys import ReadKeys
from bench.data.tables.columns import MISSING_WORDS, NUMBER, SPREADSHEET_ERROR, Column, first_true
from bench.data.tables.features import is_vector, read_vectors
from bench.errors import BadInput, quote

_NO_LABEL = MISSING_WORDS | {"unknown", "unlabelled", "unlabeled"}
_WHOLE = r"[-+]?\d+([.,]0+)?|-?\d\.\d+e\+0\d"
_NONE_AS_NUMBER = r"-(1|100|99+)"  # torch's losses ignore -100
_TOO_HIGH = (255, 999, 9999)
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
_LEFT_OUT = dict.fromkeys((*MISSING_WORDS, "unlabelled", "unlabeled", "unused", "unknown"), NO_PART)


class Labels(NamedTuple):
    """A table's labels. `values` has each row's class, or a 0 or 1 for every class.

    Only the rows in the mask `known` have a label.
    """

    values: np.ndarray
    known: np.ndarray
    classes: list[str]
    notes: list[str]


def read_labels(columns: Sequence[Column], keys: ReadKeys, in_split: np.ndarray | None) -> Labels:
    """Read one column of labels, or several columns with a 0 or 1 for a class each.

    `in_split` marks the rows that a given split uses, which therefore should have a label.
    """
    if len(columns) > 1:
        return _read_flags(columns)
    (column,) = columns
    texts, codes = column.distinct()
    for code, text in enumerate(texts):
        if re.fullmatch(SPREADSHEET_ERROR, text):
            raise column.fault(
                int(np.argmax(codes == code)), f"the label is {quote(text)}, an error"
            )
    used = np.bincount(codes, in_split, len(texts)) > 0
    absent, notes = _missing_labels(texts, used if in_split is not None else None, keys)
    present = [text for text in texts if text not in absent]
    lists = _as_lists(column, present, keys)
    known = np.array([text not in absent for text in texts], bool)[codes]
    if lists and (vectors := _as_vectors(lists)) is not None:
        rows = dict(zip(present, vectors, strict=True))
        table = np.array([rows.get(text, 0 * vectors[0]) for text in texts])
        return Labels(table[codes], known, [str(c) for c in range(table.shape[1])], notes)

    items = dict(zip(present, lists or ([text] for text in present), strict=True))
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        counts.update(dict.fromkeys(items.get(text, ()), count))
    classes, numbers, merged = _classes(counts, keys)
    sizes = np.bincount(list(numbers.values()), [counts[text] for text in numbers])
    notes += _class_notes(classes, sizes)
    if lists is None:
        values = np.array([numbers.get(text, UNLABELLED) for text in texts], np.int64)
        return Labels(values[codes], known, classes, notes + merged)
    require_memory(column.table.path, extra=3 * len(codes) * len(classes))
    table = np.zeros((len(texts), len(classes)), np.uint8)
    for row, text in zip(table, texts, strict=True):
        row[[numbers[item] for item in items.get(text, ())]] = 1
    if keys.label_separator is None and not column.table.is_grouped and table.sum(axis=1).max() > 1:
        example = next(text for text in present if len(items[text]) > 1)
        notes.append(
            f"took {quote(example)} for several labels; for one, add {flag('label_separator')}"
        )
    return Labels(table[codes], known, classes, notes + merged)


def _class_notes(classes: list[str], sizes: np.ndarray) -> list[str]:
    """Notes on classes that may be amounts, or typing errors."""
    numbers = (name for name in classes if re.fullmatch(NUMBER, name.replace(",", ".")))
    fractions = [name for name in numbers if not _whole_number(name)]
    notes = [f"took fractions such as {quote(name)} for names of classes" for name in fractions[:1]]
    lone = np.flatnonzero(sizes == 1)
    if len(lone) and np.median(sizes) > 2:
        names = ", ".join(quote(classes[number]) for number in lone[:3])
        more = ", ..." if len(lone) > 3 else ""
        notes.append(f"a single node has the label {names}{more}")
    return notes


def _read_flags(columns: Sequence[Column]) -> Labels:
    """Read labels from a column of 0s and 1s for each class."""
    values = np.empty((len(columns), len(columns[0].table)), np.uint8)
    known = np.zeros(values.shape[1], bool)
    for flags, column in zip(values, columns, strict=True):
        texts, codes = column.distinct()
        for code, text in enumerate(texts):
            if text.lower() not in FLAGS or column.table is not columns[0].table:
                cause = (
                    f"several label columns should hold 0 or 1 and share a file, and {column} "
                    f"holds {quote(text)}"
                )
                fault = column.fault(int(np.argmax(codes == code)), cause)
                raise Doubt(fault, *(option(f"the label is {c}", label=c.key) for c in columns))
        flags[:] = np.array([FLAGS[text.lower()] for text in texts])[codes]
        known |= np.array([text != "" for text in texts])[codes]
    return Labels(values.T, known, [column.name for column in columns], [])


def _missing_labels(
    texts: list[str], used: np.ndarray | None, keys: ReadKeys
) -> tuple[set[str], list[str]]:
    """The texts that mean no label, and notes on those that might be read either way.

    `used` marks the texts that occur in a given split.
    """
    if keys.no_label is not None:
        words = {"", *(folded(word, keys.label_case) for word in keys.no_label)}
        absent = {t for t in texts if {folded(t, keys.label_case), _whole_number(t)} & words}
        return absent, [
            f"took the label {quote(text)} to mean no label" for text in sorted(absent - {""})
        ]
    marks = _sentinel_labels(texts)
    doubtful = [text for text in texts if text.lower() in _NO_LABEL or text in marks]
    others = {_whole_number(text) or text for text in texts if text not in doubtful}
    numeric = all(re.fullmatch(r"-?\d+", text) for text in others)

    def is_class(text: str) -> bool:
        in_split = None if used is None else used[texts.index(text)]
        if text in marks:
            is_scale = any(other.startswith("-") for other in others)
            if _whole_number(text) != "-1":
                return numeric and is_scale
            return numeric and (len(others) < 2 or is_scale or bool(in_split))  # as in -1 and +1
        if numeric or (in_split is not None and not in_split):
            return False
        # "none" may be the lowest of some grades, and "NA" among upper-case codes North America.
        return text.lower() == "none" or (text == "NA" and all(map(str.isupper, others)))

    classes = [text for text in doubtful if text and is_class(text)]
    absent = set(doubtful) - set(classes)
    # read.no_label replaces all the words for no label, so a suggested line repeats the others.
    named = absent - {""}
    notes = [
        f"took the label {quote(text)} to mean no label; if it is a class, add "
        + flag("no_label", *sorted(named - {text}))
        for text in sorted(named)
    ]
    for text in classes:
        note = f"took the label {quote(text)} for a class"
        if len(others) > 1:
            note += f"; if it means none, add {flag('no_label', *sorted({*named, text}))}"
        notes.append(note)
    return absent, notes


def _sentinel_labels(texts: list[str]) -> set[str]:
    """The numbers that may mark a node without a label, such as -1, -100 or 255."""
    numbers = {text: _whole_number(text) or "" for text in texts}
    marks = {text for text in texts if re.fullmatch(_NONE_AS_NUMBER, numbers[text])}
    rest = sorted({int(number) for text, number in numbers.items() if number and text not in marks})
    # The lowest or highest number may be one too, if it lies far from classes 0, 1, 2, ...
    for mark, run in (rest[:1], rest[1:]), (rest[-1:], rest[:-1]):
        is_run = len(run) > 1 and run == list(range(run[0], run[0] + len(run))) and run[0] in (0, 1)
        if is_run and (mark[0] < -1 or (mark[0] in _TOO_HIGH and mark[0] > 2 * run[-1])):
            marks |= {text for text in texts if numbers[text] == str(mark[0])}
    return marks


def _whole_number(text: str) -> str | None:
    """The whole number that a text spells, or None. pandas writes 1.0 in a column with gaps."""
    if len(text) > 30 or not re.fullmatch(_WHOLE, text):
        return None
    if "e" not in text:
        return re.sub(r"^\+|[.,]0+$", "", text)
    return str(int(float(text))) if float(text).is_integer() else None


def folded(text: str, keeps_case: bool = False) -> str:
    """The text in one form for all spellings that differ in spacing, letter width or case."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return text if keeps_case else text.casefold()


def _as_lists(column: Column, texts: list[str], keys: ReadKeys) -> list[list[str]] | None:
    """The labels that each text lists, or None if every cell is a single label."""

    def split(pattern: str, among: list[str]) -> list[list[str]]:
        parts = ((part.strip().strip("'\"") for part in re.split(pattern, text)) for text in among)
        return [list(filter(None, items)) for items in parts]

    bracketed = bool(texts) and all(re.fullmatch(r"(?s)[\[({].*[\])}]", text) for text in texts)
    inner = [text[1:-1] for text in texts] if bracketed else texts
    if keys.label_separator is not None:
        marks = [r"\s" if mark == "space" else re.escape(mark) for mark in keys.label_separator]
        return split(marks[0], inner) if marks else None
    if bracketed:
        return split("," if any("," in text for text in inner) else r"'\s+'|(?<=[\d.])\s+", inner)
    if column.table.delimiter != "," and all(re.fullmatch(r"-?\d+(,\d+)?", text) for text in texts):
        return None  # decimal commas
    for pattern in (r"\|", ";", ",", r"\s"):
        lists = split(pattern, texts)
        several = [items for items in lists if len(items) > 1]
        if not several:
            continue
        # "Arts, crafts" and "Machine learning" are names, unless their parts are labels too.
        alone = {items[0] for items in lists if len(items) == 1}
        shared = Counter(item for items in several for item in set(items))
        numbers = all(re.fullmatch(_WHOLE, item) for item in shared)
        if pattern == r"\s":
            return lists if numbers or 2 * len(alone & shared.keys()) > len(shared) else None
        if pattern != "," or numbers or alone & shared.keys() or len(shared) <= len(several):
            return lists
    return None


def _as_vectors(lists: list[list[str]]) -> np.ndarray | None:
    """The lists as a matrix with a flag for each class, or None unless they are 0/1 vectors."""
    flags = {"0": 0, "1": 1, "0.": 0, "1.": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1}
    is_even = len({len(items) for items in lists}) == 1 and len(lists[0]) > 1
    if not is_even or not all(item.lower() in flags for items in lists for item in items):
        return None
    return np.array([[flags[item.lower()] for item in items] for items in lists], np.uint8)


def _classes(counts: Counter[str], keys: ReadKeys) -> tuple[list[str], dict[str, int], list[str]]:
    """The classes in sorted order, each spelling's class, and notes on joined spellings."""
    numeric = all(map(_whole_number, counts))
    spellings: dict[str, list[str]] = {}
    for text, _ in sorted(counts.items(), key=lambda entry: (-entry[1], entry[0])):
        key = str(_whole_number(text)) if numeric else folded(text, keys.label_case)
        spellings.setdefault(key, []).append(text)
    if numeric:
        groups = sorted(spellings.items(), key=lambda entry: (int(entry[0]), entry[0]))
    else:
        groups = sorted((group[0], group) for group in spellings.values())
    numbers = {text: number for number, (_, group) in enumerate(groups) for text in group}
    joined = [group for _, group in groups if len(group) > 1 and not numeric]
    hint = "" if keys.label_case else f"; if case matters, add {flag('label_case', 'true')}"
    notes = [
        f"took {' and '.join(map(quote, group[:3]))} for one class{hint}" for group in joined[:5]
    ]
    if len(joined) > 5:
        notes.append(f"joined the spellings of {len(joined) - 5:,} more classes")
    return [name for name, _ in groups], numbers, notes


def mask_of(column: Column) -> tuple[int, str] | None:
    """The part and the split's number in a name such as `val_mask_3` or `is_train`, or None."""
    words = [word for word in column.words if word not in ("mask", "masks", "is", "in", "set")]
    number = words.pop() if words and words[-1].isdigit() else ""
    word = "".join(words).removesuffix("mask")
    return (PARTS[word], number) if word in PARTS and len(word) > 2 else None


def read_splits(parts: Sequence[Column], masks: Sequence[Column], keys: ReadKeys) -> np.ndarray:
    """A row for each split, with 0, 1 or 2 for training, validation and test, or NO_PART.

    `parts` are columns of the parts' names, and `masks` columns of flags. If both are given they
    must agree.
    """
    by_name = [_read_parts(column, keys) for column in parts]
    by_flags = [split for triple in _triples(masks, keys) for split in _read_masks(triple)]
    if parts and masks and not np.array_equal(by_name, by_flags):
        raise Doubt(
            f"{parts[0].table.path} has two splits that differ, in {parts[0]} and in the masks",
            option(f"{parts[0]} is right", split=parts[0].key),
            option("the masks are right", masks=[column.key for column in masks]),
        )
    return np.array(by_name or by_flags, np.int8)


def look_up(
    column: Column, meanings: Mapping[str, int], cause: str, *options: Option
) -> np.ndarray:
    """Each cell's value in `meanings`. Any other cell raises a `Doubt`, and fills {} in `cause`."""
    values, codes = column.distinct()
    for code, value in enumerate(values):
        if value.lower() not in meanings:
            row = int(np.argmax(codes == code))
            raise Doubt(column.fault(row, cause.replace("{}", quote(value), 1)), *options)
    return np.array([meanings[value.lower()] for value in values], np.int8)[codes]


def _read_parts(column: Column, keys: ReadKeys) -> np.ndarray:
    """Each row's part, from a column of words such as train, valid and test."""
    words = PARTS
    if keys.parts:
        words = {"-1": NO_PART} | {word.lower(): part for part, word in enumerate(keys.parts)}
        words |= {f"{word}.0": part for word, part in words.items()}
    cause = f"the split {{}} should be {', '.join(keys.parts or NodeSplit._fields)} or empty"
    found = sorted(
        {value for value in column.distinct()[0][:9] if value.lower() not in (*_LEFT_OUT, "-1")}
    )
    options = []
    if len(found) == 3 and all(re.fullmatch(_WHOLE, value) for value in found):
        when = f"{', '.join(map(quote, found))} are those three in turn"
        options.append(option(when, parts=found))
    return look_up(column, _LEFT_OUT | words, f"{cause}, unless read.parts names others", *options)


def _triples(masks: Sequence[Column], keys: ReadKeys) -> list[list[Column]]:
    """The training, validation and test masks of each split.

    Three masks that `read.masks` names are taken in its order, and any others by their names.
    """
    if keys.masks and len(masks) == 3 and len(keys.masks) == 3:
        return [list(masks)]
    groups: dict[str, list[tuple[int, Column]]] = {}
    for column in masks:
        part, number = mask_of(column) or (NO_PART, "")
        groups.setdefault(number, []).append((part, column))
    for group in groups.values():
        group.sort(key=lambda entry: entry[0])
        if [part for part, _ in group] != [0, 1, 2]:
            raise Doubt(
                f"{masks[0].table.path} has the masks {', '.join(str(c) for _, c in group[:5])}, "
                "and a split needs one each for train, valid and test, which read.masks can name",
                option("a seeded split will do", masks=[]),
            )
    return [[c for _, c in groups[key]] for key in sorted(groups, key=lambda key: int(key or 0))]


def _read_masks(triple: list[Column]) -> np.ndarray:
    """Each row's part in each split, from three masks. A cell may have a flag for each split."""
    flags = []
    for column in triple:
        if is_vector(column):
            values = read_vectors(column).T
            if (row := first_true(np.asarray(~np.isin(values, (0, 1)).all(axis=0)))) is not None:
                raise column.fault(row, f"the mask {column} should hold only 0s and 1s")
        else:
            values = look_up(column, FLAGS, f"the mask {column} is {{}}, not true or false")[None]
        flags.append(values != 0)
    if len({len(values) for values in flags} - {1}) > 1 or len({c.table for c in triple}) > 1:
        raise BadInput(f"the masks {', '.join(map(str, triple))} differ in their file or length")
    masks = np.stack(np.broadcast_arrays(*flags))
    if (row := first_true((masks.sum(axis=0) > 1).any(axis=0))) is not None:
        raise triple[0].fault(row, "the masks put this node in two parts of the split")
    return parts_of(masks)


def parts_of(masks: np.ndarray) -> np.ndarray:
    """Each node's part, or NO_PART, from the stacked training, validation and test masks."""
    return np.where(masks.any(axis=0), masks.argmax(axis=0), NO_PART)
