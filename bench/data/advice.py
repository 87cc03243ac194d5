"""Files that can be read in several ways: choosing a reading, or suggesting `read` keys.

A suggestion is printed only after the files have been read with it.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from bench.data.assemble import with_notes
from bench.data.cache import fingerprint_of
from bench.data.dataset import Dataset
from bench.data.read_keys import PREFIX, ReadKeys
from bench.errors import BadInput, shorten

Read = Callable[[ReadKeys], Dataset]
Values = dict[str, Sequence[str]]

_MAX_TRIALS = 12  # each trial reads the files again
_MAX_SUGGESTIONS = 4
# Suggestions add to these keys. `--set` replaces a value, so they must repeat the present one.
_ADDED_TO = ("ignore", "feature_numbers", "header", "no_header")


class Option(NamedTuple):
    """A way to read the files: `read` keys, and `when` they are right ("line 1 is a header")."""

    when: str
    values: Values


def option(when: str, **values: str | Sequence[str]) -> Option:
    return Option(when, {key: [v] if isinstance(v, str) else v for key, v in values.items()})


class Doubt(BadInput):
    """A refusal that `read` keys could resolve, with the `options` to try.

    `settles` says that the options are all the possible readings and drop no data, so if only one
    fits, it is taken without asking. The options in `otherwise` are tried only if no other works.
    """

    def __init__(
        self,
        cause: object,
        *options: Option,
        settles: bool = False,
        otherwise: Sequence[Option] = (),
    ) -> None:
        super().__init__(str(cause))
        self.options, self.settles, self.otherwise = options, settles, otherwise


def flag(key: str, *values: str) -> str:
    """The command-line argument that sets a `read` key to these values."""
    return f"--set {shlex.quote(f'{PREFIX}{key}={_for_command_line(values)}')}"


def _for_command_line(values: Sequence[str]) -> str:
    """The values joined by commas, with wildcards for what is too long or cannot be typed."""
    patterns = (re.sub(r"(?<=.),|,(?=.)|[\[\]\x00-\x1f]", "?", value) for value in values)
    return ",".join(p if shorten(p) == p else f"{p[:36]}*" for p in patterns) or "[]"


def _with_existing(keys: ReadKeys, values: Values) -> Values:
    """`values`, with the present value put first for each key that suggestions add to."""
    return {
        key: [*dict.fromkeys([*(getattr(keys, key) or ()), *new])] if key in _ADDED_TO else new
        for key, new in values.items()
    }


def _with_values(keys: ReadKeys, values: Values, spell: Callable[[Sequence[str]], str]) -> ReadKeys:
    return ReadKeys.model_validate(keys.given | {key: spell(new) for key, new in values.items()})


def read_settling_doubts(read: Read, keys: ReadKeys) -> Dataset:
    """Read the files. If a doubt has just one reading that fits, take it and add a note."""
    try:
        return read(keys)
    except Doubt as doubt:
        fitting: list[tuple[str, Dataset | Doubt]] = []
        for when, values in doubt.options if doubt.settles else ():
            try:
                if (changed := _with_values(keys, _with_existing(keys, values), ",".join)) != keys:
                    fitting.append((when, read_settling_doubts(read, changed)))
            except Doubt as further:  # this reading may fit, and leave another question open
                if further.options:
                    fitting.append((when, further))
            except BadInput:
                continue
        if len(fitting) != 1 or isinstance(dataset := fitting[0][1], Doubt):
            raise
        return with_notes(dataset, f"took it that {fitting[0][0]}, as no other reading fits")


def with_advice(doubt: Doubt, read: Read, keys: ReadKeys) -> BadInput:
    """The doubt as a refusal that suggests `--set` arguments.

    Each suggestion has been tried, and gives a different graph. If none works, the refusal names
    the first further fault that a trial met.
    """
    tried, graphs, faults = {keys}, set(), []

    def suggestions(options: Sequence[Option], keys: ReadKeys, before: Option) -> Iterator[str]:
        for when, values in options:
            values = _with_existing(keys, values)
            changed = _with_values(keys, values, _for_command_line)
            if changed in tried or len(tried) > _MAX_TRIALS:
                continue
            tried.add(changed)
            both = Option(" and ".join(filter(None, [before.when, when])), before.values | values)
            try:
                dataset = read(changed)
                for split in list(dataset.node_splits)[:1]:
                    dataset.check_labels(split)
            except BadInput as fault:
                yield from suggestions(getattr(fault, "options", ()), changed, both)
                faults.append(f"if {both.when}, there is another fault: {fault}")
                continue
            if (graph := fingerprint_of(dataset)) not in graphs:
                graphs.add(graph)
                flags = " ".join(flag(key, *new) for key, new in both.values.items())
                yield f"if {both.when}, add {flags}"

    rounds = (
        suggestions(group, keys, Option("", {})) for group in (doubt.options, doubt.otherwise)
    )
    working = next(filter(None, (list(islice(found, _MAX_SUGGESTIONS)) for found in rounds)), [])
    return BadInput("; ".join(filter(None, [str(doubt), " or, ".join(working or faults[:1])])))
