"""A manifest: what a sender promises about a file, in a small JSON file beside it."""

import json
import posixpath
import re
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import without_compression
from airflow_csv_ingest.feed.pattern import without_encryption

MAX_MANIFEST_BYTES = 1_000_000


@dataclass(frozen=True)
class Manifest:
    """`bytes` and the checksums are of the file as sent, or of the CSV inside it."""

    rows: int | None = None
    bytes: int | None = None
    sha256: str | None = None
    md5: str | None = None

    @classmethod
    def read(cls, file: BinaryIO, name: str) -> Self:
        """Parse a manifest. `name` is for the message if it is not one."""
        promises: dict[str, Any] = {}
        try:
            for key, value in json.loads(file.read(MAX_MANIFEST_BYTES)).items():
                if value is not None and key.lower() in ("rows", "bytes"):
                    promises[key.lower()] = int(str(value))
                elif value is not None and key.lower() in ("sha256", "md5"):
                    promises[key.lower()] = value.lower()
        except (ValueError, AttributeError, RecursionError) as error:
            raise ValidationError(f"its manifest {name} is not a JSON object of counts and sums: {error}") from None
        if not promises:
            raise ValidationError(f"its manifest {name} has none of rows, bytes, sha256, md5")
        return cls(**promises)


def path_beside(template: str, path: str) -> str:
    """Return where the marker or manifest of a file lies. `{stem}` lacks the extension; `{name}` is the whole name."""
    folder, name = posixpath.split(path)
    decrypted = without_encryption(name)
    uncompressed = decrypted if decrypted.lower().endswith(".zip") else without_compression(name)
    stem = re.sub(r"(?i)\.csv$", "", posixpath.splitext(uncompressed)[0])
    return posixpath.join(folder, template.replace("{stem}", stem).replace("{name}", name))
