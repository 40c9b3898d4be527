# PostgreSQL and Airflow with the example feed, for trying things out. The passwords are no secret,
# so both ports are on loopback only.
services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: airflow
      POSTGRES_DB: airflow  # Airflow's own; the feeds load into the database `postgres`
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 2s
      retries: 30

  airflow:
    build:
      context: .
      dockerfile_inline: |
        FROM apache/airflow:3.4.1
        COPY --chown=airflow pyproject.toml README.md LICENSE /tmp/project/
        COPY --chown=airflow airflow_csv_ingest /tmp/project/airflow_csv_ingest
        RUN pip install --no-cache-dir apache-airflow==3.4.1 /tmp/project
    command: standalone  # prints the password of `admin` when it first starts
    environment:
      AIRFLOW__CORE__EXECUTOR: LocalExecutor
      AIRFLOW__CORE__LOAD_EXAMPLES: "false"
      AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:airflow@postgres/airflow
      AIRFLOW_CONN_POSTGRES_DEFAULT: postgres://airflow:airflow@postgres/postgres
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    volumes: ["./dags:/opt/airflow/dags:ro"]
    depends_on:
      postgres: {condition: service_healthy}

volumes:
  postgres:
