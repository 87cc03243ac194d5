"""What each column of the node tables is for: as the user's keys say, or else as it looks.

A column that looks like a label, a mask or an id is a feature only if it is named, without a `*`.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby

import pyarrow.compute as pc

from bench.data.dataset import Role
from bench.data.read_keys import ReadKeys, flag
from bench.data.readers.columns import NOTHING, NUMBER, Column, plain_name, select
from bench.data.readers.split_columns import FLAGS, PARTS, mask_of
from bench.data.table_layout import is_label_file
from bench.errors import BadInput, shorten

ID, LABEL, SPLIT, MASK, FEATURE = "id", "label", "split", "mask", "feature"
ID_NAMES = ("id", "nodeid", "node")
LABEL_NAMES = ("label", "labels", "class", "target")
_LABEL_WORDS = {"label", "labels", "class", "classes", "target", "targets", "category"}
_SAMPLE = 50
_FEW_CLASSES = 100
_LISTED = 12


def looks_like_id(column: Column) -> bool:
    """Also the row numbers that pandas and R add."""
    if column.table.header is None:
        return False
    name, words = plain_name(column.name), column.words
    if re.fullmatch(r"|unnamed:\d+|indexlevel\d+|index|node|row|(node|row)(index|number)", name):
        return True
    if {"id", "idx", "uid", "uuid"} & {*words[:1], *words[-1:]}:
        return True
    return name.endswith("id") and len(pc.unique(column.text())) == len(column.table)


def _looks_like_label(column: Column, has_coordinates: bool) -> bool:
    if column.words[:1] == ["y"] and len(column.words) <= 2:
        return not has_coordinates and not "".join(column.words[1:]).startswith(("coord", "pos"))
    return bool(_LABEL_WORDS & set(column.words))


def _looks_like_split(column: Column) -> bool:
    if {"mask", "split", "fold"} & set(column.words):
        return True
    return bool(PARTS.keys() & set(column.words)) and _sample(column) <= FLAGS.keys()


def _sample(column: Column) -> set[str]:
    """Some of its texts that are not empty."""
    cells = column.text()
    first = {cell.lower() for cell in cells[:_SAMPLE].to_pylist()} - NOTHING
    return first or {cell.lower() for cell in pc.unique(cells)[:_SAMPLE].to_pylist()} - NOTHING


def is_text(column: Column) -> bool:
    """Whether it holds words, rather than numbers or vectors with perhaps a faulty cell."""
    sample = _sample(column)
    starts = (re.split(r"[\s,;|\])]", cell.lstrip("[( "), maxsplit=1)[0] for cell in sample)
    numbers = sum(
        start in ("true", "false") or bool(re.fullmatch(NUMBER, start)) for start in starts
    )
    words = sum(bool(re.search(r"\s[^\W\d_]{2}", cell)) for cell in sample)
    return 2 * min(numbers, len(sample) - words) < len(sample)


def _holds_parts(column: Column) -> bool:
    sample = _sample(column)
    if not sample or not sample <= PARTS.keys():
        return False
    return {PARTS.get(value.lower()) for value in column.distinct()[0]} >= {0, 1, 2} or (
        "train" in sample
    )


def named_features(columns: Sequence[Column], keys: ReadKeys) -> list[Column]:
    """Those that are features whatever they look like."""
    outright = [name for name in keys.features or () if "*" not in name]
    return select(columns, outright, "features") + select(
        columns, keys.feature_numbers, "feature_numbers"
    )


def assign_roles(
    columns: Sequence[Column], ids: Sequence[Column], keys: ReadKeys, matrix: str | None
) -> dict[Column, str]:
    """A role for every column. `matrix` names a file that gives the features already."""
    roles = dict.fromkeys(ids, ID)

    def free() -> list[Column]:
        return [column for column in columns if column not in roles]

    def give(chosen: Sequence[Column], role: str) -> None:
        roles.update({column: role for column in chosen if column not in roles})

    select(columns, keys.id, "id")
    named = {"label": LABEL, "split": SPLIT, "masks": MASK, "ignore": "ignored"}
    for key, role in named.items():
        give(select(columns, getattr(keys, key), key), role)
    wanted = set(select(columns, keys.features, "features"))
    give(named_features(columns, keys), FEATURE)

    if keys.split is None and keys.masks is None:
        give([c for c in free() if plain_name(c.name) == "split" or _holds_parts(c)], SPLIT)
        masks = [c for c in free() if mask_of(c) and _looks_like_split(c)]
        if SPLIT not in roles.values() or len(masks) >= 3:
            give(masks, MASK)
    # Beside a number called x, y is a coordinate. Beside a vector, it is the label.
    xs = [c for c in columns if c.words[:1] == ["x"] and len(c.words) == 1]
    has_coordinates = any(re.fullmatch(NUMBER, x.replace(",", ".")) for c in xs for x in _sample(c))
    if keys.label is None:
        give(_label_columns(free(), has_coordinates), LABEL)
    if keys.label and LABEL not in roles.values():
        raise BadInput(f"read.label names the column of ids, {ids[0]}")

    for column in free():
        if not _sample(column):
            roles[column] = "ignored, as it is empty"
        elif _looks_like_label(column, has_coordinates):
            roles[column] = "ignored, as it looks like a label"
        elif _looks_like_split(column):
            roles[column] = "ignored, as it looks like a split"
        elif looks_like_id(column):
            roles[column] = "ignored, as it looks like an id"
        elif is_text(column):
            roles[column] = "ignored, as it is text"
        elif keys.features is not None:
            roles[column] = FEATURE if column in wanted else "ignored"
        else:
            roles[column] = f"ignored, as {matrix} is given" if matrix else FEATURE
    return {column: roles[column] for column in columns}


def _label_columns(columns: list[Column], has_coordinates: bool) -> list[Column]:
    """The one that is plainly the label. Where a column only may be, the user must say."""
    likely = [c for c in columns if _looks_like_label(c, has_coordinates) and _sample(c)]
    plain = [column for column in likely if plain_name(column.name) in (*LABEL_NAMES, "y")]
    in_label_file = [c for c in columns if is_label_file(c.table.path) and not looks_like_id(c)]
    for found in (plain, [c for c in likely if c in in_label_file], in_label_file):
        if len(found) == 1:
            return found
        if found:
            break
    # label_0, label_1, ...: a column of 0s and 1s for each class.
    group = plain or likely or in_label_file
    stems = {tuple(column.words[:1]) for column in group}
    if len(group) > 1 and len(stems) == 1 and all(_sample(c) <= FLAGS.keys() for c in group):
        return group
    doubtful = plain or likely or _few_valued(in_label_file) or in_label_file
    doubtful = doubtful or _few_valued([column for column in columns if is_text(column)])
    if not doubtful:
        return []
    *others, last = map(str, doubtful[:5])
    names = f"{', '.join(others)} or {last}" if others else last
    raise BadInput(
        f"the label in {doubtful[0].table.path} may be {names}; say which, as with "
        f"{flag('label', doubtful[0].key)}, or predict links with {flag('label')}"
    )


def _few_valued(columns: list[Column]) -> list[Column]:
    def count(column: Column) -> int:
        return len(pc.unique(column.text()))

    return [c for c in columns if 1 < count(c) <= min(_FEW_CLASSES, len(c.table) // 2)]


def describe_roles(roles: Mapping[Column, str]) -> list[Role]:
    """A line for each role in each file. A long run of columns is given by its ends."""
    lines: dict[tuple[str, str], list[str]] = {}
    for (table, role), run in groupby(roles, lambda column: (column.table, roles[column])):
        names = [shorten(c.name) if table.header and c.name else str(c) for c in run]
        if len(names) > _LISTED:
            names = [f"{names[0]} to {names[-1]} ({len(names):,} columns)"]
        lines.setdefault((table.path.name, role), []).extend(names)
    return [Role(file, role, ", ".join(names)) for (file, role), names in lines.items()]
