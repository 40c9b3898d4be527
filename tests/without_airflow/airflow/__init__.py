raise ImportError("these tests must pass without Airflow")
