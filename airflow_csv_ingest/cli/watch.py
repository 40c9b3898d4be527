import argparse

from airflow_csv_ingest.cli import options

SUMMARY = "Load each file as it is finished, or start its DAG, until stopped."
EXAMPLE = "csv-ingest watch feeds --dsn postgresql://localhost/shop"


def describe(parser: argparse.ArgumentParser) -> None:
    options.add_feeds(parser)
    where = parser.add_mutually_exclusive_group()
    options.add_dsn(where)
    where.add_argument("--airflow", metavar="URL", help="start each feed's DAG through this API instead of loading")
    parser.add_argument("--once", action="store_true", help="look once and exit, for cron")


def run(args: argparse.Namespace) -> int:
    import logging
    import signal
    import threading
    from contextlib import ExitStack, closing

    from airflow_csv_ingest.arrival.watch import FileLoader, Watcher

    output = logging.StreamHandler()
    output.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger("csv_ingest")
    log.handlers = [output]
    log.propagate = False
    log.setLevel(logging.INFO)
    with ExitStack() as stack:
        if args.airflow:
            from airflow_csv_ingest.arrival.watch.agent import AirflowApi, RunStarter

            starter = RunStarter(AirflowApi(args.airflow), wait_until_stable=args.once)
            watcher = Watcher(args.feeds, starter, options.open_store)
        else:
            loader = FileLoader(
                lambda feed: options.open_database(feed, args.dsn), options.open_store, options.with_connections
            )
            stack.enter_context(closing(loader))
            watcher = Watcher(args.feeds, loader, loader.open_store)
        for number in (signal.SIGTERM, signal.SIGINT):  # from a thread, as the handler may interrupt an Event's lock
            signal.signal(number, lambda *_: threading.Thread(target=watcher.stop).start())
        return watcher.once() if args.once else watcher.run()
