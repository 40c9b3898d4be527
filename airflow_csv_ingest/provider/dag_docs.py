"""The Markdown that Airflow shows as a DAG's docs."""

import re


def fenced(text: str, language: str = "") -> str:
    """Make a code block, with a fence longer than any run of backticks in the text."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}\n"


def docs_of(feed_yaml: str, own_docs: str | None) -> str:
    """Put a feed's keys under the docs that the user has given the DAG."""
    feed_docs = "### Feed\n\n" + fenced(feed_yaml, "yaml")
    return f"{own_docs}\n\n{feed_docs}" if own_docs else feed_docs
