"""`csv-ingest watch`: a `Watcher` visits each feed, and hands it to a `FileLoader` or to the agent's `RunStarter`."""

from airflow_csv_ingest.arrival.watch.loader import FileLoader
from airflow_csv_ingest.arrival.watch.watcher import Watcher

__all__ = ["FileLoader", "Watcher"]
