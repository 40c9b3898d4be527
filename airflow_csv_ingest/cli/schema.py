import argparse
import json

SUMMARY = "Print the JSON Schema of a feed file, for an editor."
EXAMPLE = "csv-ingest schema > feeds/feed.schema.json"


def describe(parser: argparse.ArgumentParser) -> None:
    """It takes no options."""


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest.feed.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2, ensure_ascii=False))
    return 0
