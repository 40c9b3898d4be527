import argparse

SUMMARY = "Print the SQL with which an administrator creates or upgrades the ledger for a role that may not."
EXAMPLE = "csv-ingest ledger-sql --role loader | psql --single-transaction shop"


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--schema", default="csv_ingest", help="the feeds' target.ledger_schema (default: csv_ingest)")
    parser.add_argument("--role", help="the role that loads, to be granted what it needs")
    parser.add_argument(
        "--from-format", type=int, choices=[1], default=0, help="upgrade a ledger of this format, in place of a new one"
    )


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest.ledger.schema import administrator_sql

    print(administrator_sql(args.schema, args.role, args.from_format))
    return 0
