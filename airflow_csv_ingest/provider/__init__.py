"""All that imports Airflow. This module does not, since Airflow imports it while it discovers providers."""

from typing import Any

TAG = "csv-ingest"
BROKEN_TAG = "broken"
FEED_HEADING = "# csv-ingest feed\n"
"""Starts the `doc_yaml` of each task that loads a feed."""


def get_provider_info() -> dict[str, Any]:
    def modules(name: str) -> list[dict[str, Any]]:
        return [{"integration-name": "CSV ingest", "python-modules": [f"{__name__}.{name}"]}]

    return {
        "package-name": "airflow-csv-ingest",
        "name": "CSV ingest",
        "description": "Loads vendors' CSV drops into PostgreSQL: each file once, in any order.",
        "operators": modules("operators"),
        "sensors": modules("sensor"),
        "triggers": modules("triggers"),
    }
