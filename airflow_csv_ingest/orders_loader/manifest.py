"""A manifest: what a sender promises about a file or a set of parts, in a small JSON file beside it."""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Self

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Feed, without_compression
from airflow_csv_ingest.feed.pattern import without_encryption

MAX_MANIFEST_BYTES = 1_000_000
_PROMISES = {"rows": "rows", "bytes": "bytes", "sha256": "sha256", "md5": "md5"}
_REDSHIFT_PROMISES = {"record_count": "rows", "content_length": "bytes"}


@dataclass(frozen=True)
class Manifest:
    """`bytes` and the checksums are of the file as sent, or of the CSV inside it."""

    rows: int | None = None
    bytes: int | None = None
    sha256: str | None = None
    md5: str | None = None
    parts: "Mapping[str, Manifest] | None" = None
    """Where it lists the parts: what it promises of each, by its name without folder and compression suffix."""
    may_count_headers: bool = False
    """Redshift counts each part's header as a record."""

    @classmethod
    def read(cls, file: BinaryIO, name: str) -> Self:
        """Parse a manifest. `name` is for the message if it is not one."""
        try:
            keys = _in_lower_case(json.loads(file.read(MAX_MANIFEST_BYTES)))
            manifest = cls(**_promises(keys, _PROMISES))
            if isinstance(keys.get("entries"), list):
                parts = dict(map(_redshift_entry, keys["entries"]))
                manifest = replace(manifest._with_parts(parts), may_count_headers=True)
            elif isinstance(keys.get("files"), list):
                manifest = manifest._with_parts(dict(map(_listed_file, keys["files"])))
        except (ValueError, AttributeError, TypeError, KeyError, RecursionError) as error:
            raise ValidationError(f"its manifest {name} is not a JSON object of counts and sums: {error}") from None
        if manifest == cls():
            raise ValidationError(f"its manifest {name} has none of rows, bytes, sha256, md5, files")
        return manifest

    def of_set(self, feed: Feed, set_name: str) -> Self:
        """Leave out the listed parts that belong to another set of the folder, and the totals that include them."""
        folder = posixpath.dirname(set_name)
        listed = self.parts or {}
        own = [name for name in listed if feed.name_of_set(posixpath.join(folder, name)) in (set_name, None)]
        if len(own) == len(listed):
            return self
        return replace(self, rows=None, bytes=None)._with_parts({name: listed[name] for name in own})

    def _with_parts(self, parts: "Mapping[str, Manifest]") -> Self:
        """Add the parts, and take from them a total that is not stated."""
        rows = _total([part.rows for part in parts.values()]) if self.rows is None else self.rows
        size = _total([part.bytes for part in parts.values()]) if self.bytes is None else self.bytes
        return replace(self, parts=parts, rows=rows, bytes=size)


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def part_name(path: str) -> str:
    """Return what a manifest, and the ledger, call a part."""
    return without_compression(posixpath.basename(path))


def _listed_file(entry: Any) -> tuple[str, Manifest]:
    keys = {"name": entry} if isinstance(entry, str) else _in_lower_case(entry)
    return part_name(keys["name"]), Manifest(**_promises(keys, _PROMISES))


def _redshift_entry(entry: Any) -> tuple[str, Manifest]:
    return part_name(entry["url"]), Manifest(**_promises(entry.get("meta", {}), _REDSHIFT_PROMISES))


def _in_lower_case(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in keys.items()}


def _promises(keys: Mapping[str, Any], fields: Mapping[str, str]) -> dict[str, Any]:
    """Pick the promises from a JSON object. `fields` has the field of `Manifest` for each key that holds one."""
    stated = {field: keys[key] for key, field in fields.items() if keys.get(key) is not None}
    return {field: int(str(value)) if field in ("rows", "bytes") else value.lower() for field, value in stated.items()}


def path_beside(template: str, path: str) -> str:
    """Return where the marker or manifest of a file lies. `{stem}` lacks the extension; `{name}` is the whole name."""
    folder, name = posixpath.split(path)
    decrypted = without_encryption(name)
    uncompressed = decrypted if decrypted.lower().endswith(".zip") else without_compression(name)
    stem = re.sub(r"(?i)\.csv$", "", posixpath.splitext(uncompressed)[0])
    return posixpath.join(folder, template.replace("{stem}", stem).replace("{name}", name))
