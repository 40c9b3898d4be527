import argparse
import compileall
import re
from pathlib import Path

import psycopg

import airflow_csv_ingest
from benchmarks import interfaces
from benchmarks.cases import cases
from benchmarks.chart import chart
from benchmarks.throughput import measure
from devtools.postgres import server
from devtools.processes import unwinding_on_sigterm


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Prints its figures as Markdown tables.")
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the names of the cases to run")
    parser.add_argument("--seed", type=int, default=1, help="another seed gives other data")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="where to write an SVG of the cases that have every contender")
    args = parser.parse_args()
    compileall.compile_dir(Path(airflow_csv_ingest.__file__).parent, quiet=1)  # as installing it would
    with unwinding_on_sigterm(), server(durable=True) as dsn:
        with psycopg.connect(dsn) as conn:
            print(f"PostgreSQL {conn.info.parameter_status('server_version')}, {args.rows:,} rows, seed {args.seed}")
        print("\n| Case | Ours | The others, and how many times as long as ours they take |\n|---|---|---|")
        results = {}
        for case in cases(args.seed, args.rows):
            if re.search(args.only, case.name):
                seconds = results[case.name] = measure(dsn, case, args.rounds)
                (_, ours), *rivals = seconds.items()
                others = "; ".join(f"{name} {time:.2f} s (**{time / ours:.2f}**)" for name, time in rivals)
                print(f"| {case.name} | {ours:.2f} s | {others} |", flush=True)
        if args.chart:
            args.chart.write_text(chart({name: seconds for name, seconds in results.items() if "dlt" in seconds}))
        print("\n| Case | Measured |\n|---|---|")
        for benchmark in interfaces.ALL:
            if re.search(args.only, benchmark.__name__):
                for name, figure in interfaces.run(benchmark, dsn, args.seed, args.rows):
                    print(f"| {name} | {figure} |", flush=True)


main()
