"""Refusals that a `read` key could settle. A line is suggested only once it has worked."""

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

_TRIALS, _LINES = 12, 4  # each trial reads the files again
# A line replaces a key, so it repeats what these hold already.
_ADDED_TO = ("ignore", "feature_numbers", "header", "no_header")


class Option(NamedTuple):
    """Keys that would be right `when` something holds, as in "line 1 is a header"."""

    when: str
    values: Values


def option(when: str, **values: str | Sequence[str]) -> Option:
    return Option(when, {key: [v] if isinstance(v, str) else v for key, v in values.items()})


class Doubt(BadInput):
    """With `settles`, the options are all the readings that there are, and lose nothing.

    Those of `otherwise` are tried only if no option works.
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
    """The line that sets a key."""
    return f"--set {shlex.quote(f'{PREFIX}{key}={_spelt(values)}')}"


def _spelt(values: Sequence[str]) -> str:
    """What a command line cannot hold becomes a pattern."""
    patterns = (re.sub(r"(?<=.),|,(?=.)|[\[\]\x00-\x1f]", "?", value) for value in values)
    return ",".join(p if shorten(p) == p else f"{p[:36]}*" for p in patterns) or "[]"


def _whole(keys: ReadKeys, values: Values) -> Values:
    return {
        key: [*dict.fromkeys([*(getattr(keys, key) or ()), *new])] if key in _ADDED_TO else new
        for key, new in values.items()
    }


def _applied(keys: ReadKeys, values: Values, spell: Callable[[Sequence[str]], str]) -> ReadKeys:
    return ReadKeys.model_validate(keys.given | {key: spell(new) for key, new in values.items()})


def read_the_only_way(read: Read, keys: ReadKeys) -> Dataset:
    """Where a doubt has just one reading that fits the files, take it and say so."""
    try:
        return read(keys)
    except Doubt as doubt:
        fitting: list[tuple[str, Dataset | Doubt]] = []
        for when, values in doubt.options if doubt.settles else ():
            try:
                if (changed := _applied(keys, _whole(keys, values), ",".join)) != keys:
                    fitting.append((when, read_the_only_way(read, changed)))
            except Doubt as further:  # which may be about something else
                fitting += [(when, further)] * bool(further.options)
            except BadInput:
                continue
        if len(fitting) != 1 or isinstance(dataset := fitting[0][1], Doubt):
            raise
        return with_notes(dataset, f"took it that {fitting[0][0]}, as no other reading fits")


def with_advice(doubt: Doubt, read: Read, keys: ReadKeys) -> BadInput:
    """The refusal, followed by lines that each give a graph, and each another one."""
    tried, graphs, faults = {keys}, set(), []

    def lines(options: Sequence[Option], keys: ReadKeys, before: Option) -> Iterator[str]:
        for when, values in options:
            values = _whole(keys, values)
            changed = _applied(keys, values, _spelt)
            if changed in tried or len(tried) > _TRIALS:
                continue
            tried.add(changed)
            both = Option(" and ".join(filter(None, [before.when, when])), before.values | values)
            try:
                dataset = read(changed)
                for split in list(dataset.node_splits)[:1]:
                    dataset.check_labels(split)
            except BadInput as fault:
                yield from lines(getattr(fault, "options", ()), changed, both)
                faults.append(f"if {both.when}, there is another fault: {fault}")
                continue
            if (graph := fingerprint_of(dataset)) not in graphs:
                graphs.add(graph)
                flags = " ".join(flag(key, *new) for key, new in both.values.items())
                yield f"if {both.when}, add {flags}"

    rounds = (lines(options, keys, Option("", {})) for options in (doubt.options, doubt.otherwise))
    working = next(filter(None, (list(islice(found, _LINES)) for found in rounds)), [])
    return BadInput("; ".join(filter(None, [str(doubt), " or, ".join(working or faults[:1])])))
