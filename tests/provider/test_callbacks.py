"""Callbacks that a feed file names, on real Airflow."""

CALLBACKS = """
from pathlib import Path

def of_dag(context):
    Path(__file__).with_name("dag.fired").write_text(context["dag"].dag_id)

def of_task(context):
    Path(__file__).with_name("task.fired").write_text(context["ti"].task_id)
"""


def test_the_callbacks_of_a_feed_fire_when_its_file_is_refused(deployment):
    dags = deployment.airflow.dags
    (dags / "team_alerts.py").write_text(CALLBACKS)
    keys = (
        "airflow: {on_failure_callback: team_alerts.of_dag, default_args: {on_failure_callback: [team_alerts.of_task]}}"
    )
    deployment.feed("loud", keys)
    deployment.drop("loud", "2026-10-02.csv", "x,a\n")
    done = deployment.airflow.run("dags", "test", "load_loud", "2026-10-02", check=False)
    assert deployment.loads("loud") == [("2026-10-02.csv", "refused")], done.stdout
    assert (dags / "task.fired").read_text() == "load"
    assert (dags / "dag.fired").read_text() == "load_loud"
