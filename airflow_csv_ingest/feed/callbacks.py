"""Importing the callbacks that a feed's `airflow` keys name by dotted path.

Only building a DAG and `validate` do this. Reading a feed never imports them.
"""

import pkgutil
from typing import Any

from airflow_csv_ingest.feed.document import KeyPath
from airflow_csv_ingest.feed.models import Feed


def with_imported_callbacks(feed: Feed) -> dict[str, Any]:
    """Return the feed's `airflow` keys with a callable in place of each path under `*_callback`. Raises `FeedError`."""
    options = _import_all(feed, ("airflow",), feed.airflow)
    if isinstance(options.get("default_args"), dict):
        options["default_args"] = _import_all(feed, ("airflow", "default_args"), options["default_args"])
    return options


def _import_all(feed: Feed, at: KeyPath, options: dict[str, Any]) -> dict[str, Any]:
    imported = dict(options)
    for key, value in options.items():
        if not key.endswith("_callback") or value is None:
            continue
        if isinstance(value, list):
            imported[key] = [_import_one(feed, (*at, key), item) for item in value]
        else:
            imported[key] = _import_one(feed, (*at, key), value)
    return imported


def _import_one(feed: Feed, at: KeyPath, value: Any) -> Any:
    if callable(value):  # from a feed that was built in Python
        return value
    if not isinstance(value, str):
        raise feed.problem(at, "give the dotted path of a function, such as mypkg.alert")
    try:
        callback = pkgutil.resolve_name(value)
    except (Exception, SystemExit) as error:  # importing runs the user's module, which may raise anything
        raise feed.problem(at, f"{value!r} cannot be imported: {type(error).__name__}: {error}") from None
    if isinstance(callback, type):  # Airflow would only make an instance of it, so a notifier would send nothing
        raise feed.problem(at, f"{value!r} is a class. Make an instance of it in a module, and name that")
    if not callable(callback):
        raise feed.problem(at, f"{value!r} is not callable. Name a function, such as mypkg.alert")
    return callback
