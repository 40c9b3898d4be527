"""The feed file as a JSON Schema."""

from typing import Any

from airflow_csv_ingest.feed.models import Feed


def json_schema() -> dict[str, Any]:
    """Return the schema of a feed file. No key is required, since `_defaults.yaml` may supply it."""
    schema = Feed.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        section.pop("required", None)
        for key in section["properties"].values():
            key.pop("title", None)
            if "$ref" in key:
                key.pop("default", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
