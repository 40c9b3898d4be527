"""The ledger's SQL, by name. In the files under `sql/`, each query follows a line such as `-- name: record_load`."""

import re
from functools import cache
from importlib.resources import files

from airflow_csv_ingest.postgres import quoted

_NAME_LINE = re.compile(r"^-- name: (\w+)\n", re.MULTILINE)


@cache
def query(name: str, schema: str) -> str:
    """Return a query with its `{ledger}` filled in. Its values are psycopg's placeholders, such as `%(day)s`."""
    return _all_queries()[name].replace("{ledger}", quoted(schema).replace("%", "%%"))


@cache
def _all_queries() -> dict[str, str]:
    queries: dict[str, str] = {}
    for file in (files(__package__) / "sql").iterdir():
        _, *names_and_texts = _NAME_LINE.split(file.read_text("utf-8"))
        queries.update(zip(names_and_texts[::2], names_and_texts[1::2], strict=True))
    return queries
