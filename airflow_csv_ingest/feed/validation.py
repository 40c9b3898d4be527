"""What all sections of a feed share, and how their faults come to name a file and a line."""

import ast
import inspect
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

import pydantic
from pydantic_core import ErrorDetails

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed.document import Document, KeyPath
from airflow_csv_ingest.feed.secrets import redacted

_MAX_FAULTS_SHOWN = 20
# Our words for pydantic's own errors, by their type.
_PLAIN_MESSAGES = {
    "missing": "this key is required",
    "model_type": "keys and values belong here",
    "date_parsing": "write a date such as 2026-10-02",
    "date_from_datetime_parsing": "write a date such as 2026-10-02",
    "string_pattern_mismatch": "use only letters, digits, _ . and -",
}


class KeyProblem(ValueError):
    """A fault at a key below the section that finds it."""

    def __init__(self, at: KeyPath, cause: str) -> None:
        super().__init__(cause)
        self.at = at


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: pydantic.GetJsonSchemaHandler) -> dict[str, Any]:
        """Describe each key by the text below it. Pydantic's option for that would read the source in every task."""
        schema = handler(core_schema)
        keys = handler.resolve_ref_schema(schema)["properties"]
        for name, text in _attribute_docstrings(cls).items():
            if field := cls.model_fields.get(name):
                keys[field.alias or name]["description"] = text
        return schema

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:  # a section that is left empty
            return {}
        if not isinstance(data, dict):
            return data
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in valid:
                nearest = get_close_matches(str(key).lower(), valid, n=1, cutoff=0)[0]
                raise KeyProblem((key,), f"unknown key; the nearest is {nearest!r}. Valid here: {', '.join(valid)}")
        return data


def explain(error: pydantic.ValidationError, documents: Sequence[Document]) -> FeedError:
    """Return one error for all faults. `documents` are the feed's own file, then its defaults."""
    faults = [fault for fault in error.errors() if fault["type"] != "default_factory_not_called"]
    first, *others = (_locate(fault, documents) for fault in faults[:_MAX_FAULTS_SHOWN])
    return FeedError("\n".join([first.cause, *map(str, others)]), file=first.file, line=first.line)


def _locate(fault: ErrorDetails, documents: Sequence[Document]) -> FeedError:
    raised = fault.get("ctx", {}).get("error")
    at = (*fault["loc"], *getattr(raised, "at", ()))
    cause = str(raised) if raised else _PLAIN_MESSAGES.get(fault["type"], fault["msg"])
    return located(at, cause, documents)


def located(at: KeyPath, cause: str, documents: Sequence[Document]) -> FeedError:
    """Return an error at the line of a key, or of the nearest section above it that a document has."""
    cause = redacted(f"{'.'.join(map(str, at))}: {cause}")
    for length in range(len(at), 0, -1):
        for document in documents:
            line = document.lines.get(at[:length])
            if line:
                return FeedError(cause, file=str(document.path), line=line)
    return FeedError(cause, file=str(documents[0].path), line=1)


def _attribute_docstrings(model: type) -> dict[str, str]:
    [definition] = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    texts = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                texts[name] = inspect.cleandoc(text)
    return texts
