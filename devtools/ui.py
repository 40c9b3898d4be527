"""`make ui`: Airflow's UI on loopback, with a month of sample history."""

import os
import signal
import tempfile
from contextlib import suppress

from devtools.airflow import Airflow
from devtools.postgres import fresh_database, server
from devtools.processes import listening, unwinding_on_sigterm
from devtools.sample_history import write_history


def main():
    print("Starting PostgreSQL and Airflow", flush=True)
    port = int(os.environ.get("PORT", 0 if listening(8080) else 8080))
    with (
        suppress(KeyboardInterrupt),
        unwinding_on_sigterm(),
        server() as dsn,
        fresh_database(dsn) as warehouse,
        tempfile.TemporaryDirectory() as home,
        Airflow(home, dsn, warehouse, port=port) as airflow,
    ):
        write_history(airflow.dags, warehouse)
        airflow.run("dags", "reserialize")
        airflow.start("api-server", "scheduler", "dag-processor", "triggerer")
        print(f"Open {airflow.url}/plugin/deliveries and log in as admin, password {airflow.passwords['admin']}")
        print("Ctrl-C stops it all.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
