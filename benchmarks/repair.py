"""What it costs to keep a load's changes, to ask for them, and to take them back."""

import time


def why_and_undo(bench):
    """Through the command, on ten times the usual rows, after a first load and two days with 2% changed."""
    rows = 10 * bench.rows
    for day in range(3):
        file = bench.write(day, 0, rows, changed=lambda numbers, day=day: (numbers % 50 == 7) & (day == 1))
        bench.load(file)
        file.unlink()
    seconds = []
    for number in (7, rows // 2 + 7, rows - 43):
        started = time.perf_counter()
        *_, output = bench.command("why", bench.feed_file, f"order_id={number + 1}")
        seconds.append(time.perf_counter() - started)
        assert sum(b", line " in line for line in output) == 3
    yield f"`csv-ingest why` on {rows:,} rows", f"at worst {max(seconds):.2f} s"

    size = bench.value("select pg_total_relation_size('csv_ingest.changes') / 1e6")
    yield f"The old and new rows of {rows // 25:,} updates", f"{size:.0f} MB"
    seconds, *_ = bench.command("undo", bench.feed_file, "--day", "2020-01-03")
    yield f"`csv-ingest undo` of {rows // 50:,} updates among {rows:,} rows", f"{seconds:.1f} s"
