"""A DAG's docs show its feed. The board reads it back from there, as the API server may not have the feed files."""

import re
from pathlib import Path

from airflow_csv_ingest.feed import Feed

_HEADING = "### Feed"


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}\n"


def docs_of(feed: Feed, own_docs: str | None) -> str:
    return "\n\n".join(filter(None, [own_docs, _HEADING, fenced(feed.shown_yaml(), "yaml")]))


def feed_in(docs: str | None) -> Feed | None:
    found = re.search(rf"(?s).*{_HEADING}\n\n(`{{3,}})yaml\n(.*)\n\1\n$", docs or "")
    return Feed.from_text(found[2], Path("feed.yaml")) if found else None
