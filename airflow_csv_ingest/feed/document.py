"""A YAML file as plain data that remembers the line of each key."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from airflow_csv_ingest.errors import FeedError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 20

KeyPath = tuple[str | int, ...]
_ODD_SPACE_AT_A_KEY = re.compile(r"(?m)^ *(- )?([\w.-]+:? *)?[\u00a0\u2007\u202f]")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass
class Document:
    """Scalars stay as typed, so `007`, `no` and `NULL` reach the models intact. Only `airflow` gets YAML's types."""

    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)
    _values: int = 0

    def __post_init__(self) -> None:
        self.absolute_path = Path(os.path.abspath(self.path))

    @classmethod
    def read(cls, path: Path, text: str | None = None) -> "Document":
        """Parse the file, or `text` as if it stood there. Raises `FeedError`."""
        document = cls(path)
        try:
            text = document._text() if text is None else text
            document._require_plain_spaces(text)
            root = document._compose(text)
            if root is not None and not isinstance(root, yaml.MappingNode):
                raise document._error("a feed file holds keys and values, such as `name: orders`", root)
            document.data = document._plain(root, ()) if root else {}
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, text or "", path) from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise FeedError("a feed file must be saved as UTF-8", file=str(path), line=line) from None
        except (yaml.YAMLError, OSError, ValueError) as error:
            raise FeedError(f"cannot be read: {error}", file=str(path)) from None
        return document

    def _text(self) -> str:
        with self.path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise FeedError("larger than the limit of 1 MB for a feed file", file=str(self.path))
        return content.decode("utf-8-sig")

    def _require_plain_spaces(self, text: str) -> None:
        """Refuse a no-break space in the indent or around a key's colon, as text copied from a page may have."""
        if found := _ODD_SPACE_AT_A_KEY.search(text):
            cause = "this line has a no-break space, which YAML takes for a letter. Type a plain space in its place"
            raise FeedError(cause, file=str(self.path), line=text.count("\n", 0, found.end()) + 1)

    def _compose(self, text: str) -> yaml.Node | None:
        depth = 0
        for event in yaml.parse(text, _Loader):  # the composer recurses in C, so depth is checked before it
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MAX_DEPTH:
                raise self._error(f"nested deeper than the limit of {MAX_DEPTH} levels", event)
        root: yaml.Node | None = yaml.compose(text, _Loader)
        return root

    def _plain(self, node: yaml.Node, at: KeyPath, depth: int = 0) -> Any:
        """Turn a node into dicts, lists and texts."""
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            raise self._error(f"past the limit of {MAX_VALUES:,} values, counting what each alias repeats", node)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, at, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*at, index), depth + 1) for index, item in enumerate(node.value)]
        if at[:1] == ("airflow",):
            return yaml.constructor.SafeConstructor().construct_object(node)
        if node.tag.endswith(":null") and "null_values" not in at[-2:]:  # there, NULL is a word of the vendor's
            return None
        return node.value

    def _mapping(self, node: yaml.MappingNode, at: KeyPath, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error("put quotes around a value that starts with {", key)
            if key.tag.endswith(":merge"):
                parents = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for parent in parents:
                    if not isinstance(parent, yaml.MappingNode):
                        raise self._error("<< takes keys and values", key)
                    inherited = self._plain(parent, at, depth) | inherited
            elif key.value in own:
                raise self._error(f"{key.value!r} is given twice", key)
            else:
                self.lines[*at, key.value] = key.start_mark.line + 1
                own[key.value] = self._plain(value, (*at, key.value), depth)
        return inherited | own

    def _error(self, cause: str, where: Any) -> FeedError:
        return FeedError(cause, file=str(self.path), line=where.start_mark.line + 1)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, path: Path) -> FeedError:
    mark = error.problem_mark
    advice = "Put quotes around a value that starts with one of * { [ % , or holds a colon"
    line = "".join(text.splitlines()[mark.line : mark.line + 1]) if mark else ""
    if mark and "\t" in line[: mark.column + 1]:
        advice = "This line has a tab. Indent with spaces, and write a tab as a value as `tab`"
    problem = " ".join(filter(None, [error.context, error.problem]))
    return FeedError(f"not valid YAML: {problem}. {advice}", file=str(path), line=mark.line + 1 if mark else None)


def merged(defaults: Any, own: Any) -> Any:
    """Lay `own` over `defaults`, key by key. Other values win whole, and an empty section changes nothing."""
    if not isinstance(defaults, dict) or not isinstance(own, dict | None):
        return own
    return defaults | {key: merged(defaults.get(key), value) for key, value in (own or {}).items()}


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Quotes a scalar only where our own reading needs it."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, regex) for tag, regex in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }


for _type in (bool, int):
    _Dumper.add_representer(_type, lambda dumper, value: dumper.represent_str(str(value).lower()))


def as_yaml(data: Any) -> str:
    """Write plain data so that `Document` reads it back."""
    return str(yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120))
