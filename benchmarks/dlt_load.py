"""dlt at its best: Arrow batches, Parquet files, ADBC. Runs in its own environment, and prints its seconds."""

import json
import sys
import tempfile
import time

import dlt
import pyarrow as pa
import pyarrow.csv

TYPES = {
    "order_id": pa.int64(),
    "customer_id": pa.int32(),
    "quantity": pa.int32(),
    "amount": pa.decimal128(12, 2),
    "ordered_at": pa.timestamp("us", "UTC"),
    "ships_on": pa.date32(),
}


def batches(file):
    convert = pyarrow.csv.ConvertOptions(column_types=TYPES, strings_can_be_null=True, null_values=[""])
    yield from pyarrow.csv.open_csv(file, pyarrow.csv.ReadOptions(block_size=16 << 20), convert_options=convert)


def main(url, file, key):
    with tempfile.TemporaryDirectory() as folder:
        pipeline = dlt.pipeline("bench", folder, destination=dlt.destinations.postgres(url), dataset_name="public")
        options = {"table_name": "orders", "primary_key": key, "loader_file_format": "parquet"}
        # A first run without rows sets up dlt's own tables, as ours are set up before the timing.
        pipeline.run([], table_name="warm_up")
        started = time.perf_counter()
        pipeline.run(batches(file), write_disposition={"disposition": "merge", "strategy": "upsert"}, **options)
        print(time.perf_counter() - started)


main(**json.loads(sys.argv[1]))
