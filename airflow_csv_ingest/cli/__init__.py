"""`csv-ingest`. Each command is a module with `describe(parser)` and `run(args)`, and imports its work late."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from airflow_csv_ingest.errors import IngestError

COMMANDS = [
    "load",
    "watch",
    "init",
    "validate",
    "status",
    "dismiss",
    "rejects",
    "undo",
    "why",
    "purge",
    "adopt",
    "schema",
    "ledger-sql",
]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="csv-ingest",
        description="Load vendors' CSV files into PostgreSQL: each once, in any order, with no value changed silently.",
        epilog="Exit codes: 0 done, 2 usage, 65 file refused, 75 try again later, 78 bad feed or table.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name.replace('-', '_')}")
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=module.SUMMARY,
            epilog=f"example:\n  {module.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.describe(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Imports make many objects and little garbage. Searching them for it would slow a small load by a tenth.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    args = build_parser().parse_args(argv)
    try:
        return int(args.run(args))
    except IngestError as error:
        print(error, file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
