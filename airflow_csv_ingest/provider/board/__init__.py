"""The delivery board in Airflow's UI."""
