from pathlib import Path

from airflow_csv_ingest import build_dags

build_dags(Path(__file__).parent / "feeds")
