"""Reading YAML that people wrote: scalars as text, no repeated key, and within stated limits."""

import json
import re
from importlib.resources.abc import Traversable
from typing import Any

import yaml
from yaml.reader import ReaderError

from bench.errors import BadInput, shorten

MAX_BYTES = 1_000_000
MAX_VALUES = 20_000
MAX_DEPTH = 32
MAX_KEY = 200

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


def read_yaml(path: Traversable) -> Any:
    with path.open("rb") as stream:
        return parse_yaml(stream.read(MAX_BYTES + 1), path)


def parse_yaml(source: str | bytes, origin: object) -> Any:
    """Parse YAML into dicts, lists, None and text.

    Scalars are left for pydantic, so `007` and `no` stay text.
    """
    if len(source) > MAX_BYTES:
        raise BadInput(f"{origin} is larger than {MAX_BYTES / 1e6:g} MB, the limit for YAML")
    try:
        root = yaml.compose(source, Loader=TextLoader)
        return root and _Builder().build(root, 0)
    except _Refusal as refusal:
        mark, reason = refusal.args
        raise BadInput(f"{origin}, line {mark.line + 1}: {reason}") from None
    except yaml.MarkedYAMLError as error:
        faults = ((error.context, error.context_mark), (error.problem, error.problem_mark))
        reason = ", ".join(
            shorten(text, 80) + (f" (line {mark.line + 1})" if mark else "")
            for text, mark in faults
            if text
        )
        if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
            reason += "; it holds no-break spaces, which YAML does not take for spaces"
    except ReaderError as error:
        reason = f"{error.reason} at position {error.position}; save it as plain UTF-8 text"
    except (ValueError, OverflowError) as error:  # from an escape such as "\UFFFFFFFF"
        reason = shorten(str(error), 80)
    raise BadInput(f"{origin} is not valid YAML: {reason}")


def without_nulls(section: Any) -> Any:
    """A section without its keys that have no value, so that pydantic takes their defaults."""
    if isinstance(section, dict):
        return {key: value for key, value in section.items() if value is not None}
    return {} if section is None else section


class _Refusal(Exception):
    """YAML that is valid but refused. Its arguments are a place in the text and the reason."""


def _check_size(mark: Any, values: int, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _Refusal(mark, f"it is nested more than {MAX_DEPTH} deep, the limit for YAML")
    if values > MAX_VALUES:
        reason = f"it has more than {MAX_VALUES:,} values, aliases included, the limit for YAML"
        raise _Refusal(mark, reason)


class TextLoader(yaml.BaseLoader):
    """A loader that knows no type but null and the merge key, and stops at the limits."""

    values = depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.values += 1
        _check_size(self.peek_event().start_mark, self.values, self.depth)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


TextLoader.add_implicit_resolver(_NULL, re.compile(r"(~|null|Null|NULL|)\Z"), [*"~nN", ""])
TextLoader.add_implicit_resolver(_MERGE, re.compile(r"<<\Z"), ["<"])


class _Builder:
    """Builds values from nodes. It copies aliases, so the limits count what those expand to."""

    values = characters = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self.values += 1
        _check_size(node.start_mark, self.values, depth)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        self.characters += len(node.value)
        if self.characters > MAX_BYTES:
            reason = f"its aliases make it larger than {MAX_BYTES / 1e6:g} MB, the limit for YAML"
            raise _Refusal(node.start_mark, reason)
        return None if node.tag == _NULL else node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, item in node.value:
            mark = key.start_mark
            if not isinstance(key, yaml.ScalarNode):
                raise _Refusal(mark, "a key should be a name, not a list or a section")
            if len(key.value) > MAX_KEY:
                raise _Refusal(
                    mark, f"a key is longer than {MAX_KEY} characters, the limit for YAML"
                )
            self.build(key, depth)  # it counts towards the limits
            value, names = self.build(item, depth), [key.value]
            if key.tag == _MERGE:
                for section in value if isinstance(value, list) else [value]:
                    if not isinstance(section, dict | None):
                        raise _Refusal(mark, "`<<` takes a section or a list of them")
                    merged = (section or {}) | merged  # the first of several wins
            else:
                own[key.value] = value
                if isinstance(value, dict):  # `yoso: {rank: 8}` also sets `yoso.rank`
                    names += [f"{key.value}.{inner}" for inner in value]
            for name in names:
                if name in lines:
                    reason = f"the key {shorten(name)!r} is repeated; line {lines[name]} has it too"
                    raise _Refusal(mark, reason)
                lines[name] = mark.line + 1
        return merged | own


def as_line(key: str, value: Any) -> str:
    """`key: value` as a line of YAML, with quotes only where `parse_yaml` needs them."""
    text = parse_yaml(json.dumps({key: value}, ensure_ascii=False), key)
    return yaml.dump(text, Dumper=_Untyped, default_flow_style=True, width=10**6).strip()[1:-1]


class _Untyped(yaml.SafeDumper):
    yaml_implicit_resolvers = TextLoader.yaml_implicit_resolvers
