"""What is loaded, into what, and against whom."""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.contenders import DERIVED, WHERE, bare_copy, dlt, floor, ours, tuned, tuned_with_expressions, usual
from benchmarks.data import Orders


@dataclass
class File:
    day: int
    first: int
    count: int
    changed: Callable = lambda numbers: numbers < 0


@dataclass
class Case:
    name: str
    orders: Orders
    file: File
    rivals: list
    before: list = field(default_factory=list)
    """Files that are already loaded."""
    target: dict = field(default_factory=dict)
    feed: dict = field(default_factory=dict)
    setup: str = ""
    rival_orders: Orders | None = None
    """Where the rival is our own loader on a clean file."""
    edit: str = ""
    """What someone does to the table after those files."""
    same_table: bool = True
    far_away: bool = False
    """The database is 20 ms away, at 100 Mbit/s."""


def ours_on_clean(case, file, conn):
    ours(case, file, conn)


def cases(seed, rows):
    orders, whole, first_day = Orders(seed), File(2, 0, rows), [File(1, 0, rows)]
    mostly_new = File(2, rows * 9 // 10, rows, lambda numbers: numbers < rows)
    few_changed = File(3, 0, rows, lambda numbers: numbers % 50 == 7)
    changed_before = File(2, 0, rows, lambda numbers: numbers >= 0)
    all_changed = File(3, 0, rows)
    two_days = [*first_day, whole]  # an upsert skips rows from its third file on

    def three(label, orders, rivals, **options):
        copying = [bare_copy] if usual in rivals else []
        yield Case(f"{label}empty table", orders, whole, rivals + copying, **options)
        yield Case(f"{label}90% new, 10% changed", orders, mostly_new, rivals, first_day, **options)
        yield Case(f"{label}2% changed", orders, few_changed, rivals, two_days, **options)

    yield from three("", orders, [usual, tuned, dlt, floor])
    for kind in ("uuid", "text", "composite"):
        yield from three(f"{kind} key: ", orders.but(key_kind=kind), [tuned, floor])
    yield from three("100 columns: ", orders.but(width=100), [tuned])
    yield Case("shuffled: 2% changed", orders.but(shuffled=True), few_changed, [tuned], two_days)
    yield Case(".gz: 2% changed", orders.but(gzipped=True), few_changed, [tuned], two_days)
    yield Case("20 ms away: 2% changed", orders, few_changed, [tuned], two_days, far_away=True)
    yield Case("every row changed", orders, all_changed, [tuned, floor], [*first_day, changed_before])
    yield Case("every row changed, after few", orders, File(3, 0, rows, changed_before.changed), [tuned], two_days)
    keeps_nothing = {"undo_for": "0d"}
    yield Case(
        "no old rows: every row changed", orders, all_changed, [tuned], [*first_day, changed_before], keeps_nothing
    )
    by_hand = "update orders set note = 'by hand' where order_id % 1000 = 3"
    yield Case("0.1% edited by hand: 2% changed", orders, few_changed, [tuned], two_days, edit=by_hand)
    turnover = File(3, rows // 200, rows, few_changed.changed)
    for kind in ("rising", "uuid"):
        name = f"{kind} key: 2% changed, 0.5% new, 0.5% left out"
        yield Case(name, orders.but(key_kind=kind), turnover, [tuned], two_days)
    indexes = "".join(f"create index on orders ({name});" for name in ("customer_id", "sku", "ordered_at"))
    yield from three("three indexes: ", orders, [tuned], setup=indexes)

    keyless = "alter table orders drop constraint orders_pkey;"
    with_day = "alter table orders add day date default '2026-10-02';"
    by_day = {"mode": "replace_day", "day_column": "day"}
    next_day = File(2, rows, rows)
    yield Case("append", orders, next_day, [bare_copy], first_day, {"mode": "append"})
    yield Case("append, no key", orders, next_day, [bare_copy], first_day, {"mode": "append"}, setup=keyless)
    yield Case("replace_day", orders, next_day, [bare_copy], first_day, by_day, setup=with_day)
    yield Case("snapshot, 2% changed", orders, few_changed, [tuned], first_day, {"mode": "snapshot"})
    later = [File(day, (day - 1) * rows // 30, rows, lambda n, day=day: n % 50 == day) for day in range(2, 32)]
    yield Case("late day behind 30", orders, File(1, 0, rows), [tuned], later, same_table=False)

    clean = {"rivals": [ours_on_clean], "rival_orders": orders}
    yield Case("semicolons, decimal commas, day first", orders.but(european=True), whole, **clean)
    yield Case("currency signs", orders.but(currency="$"), whole, **clean)
    derived = {
        "target": {"where": WHERE},
        "feed": {"columns": {name: {"sql": sql} for name, sql in DERIVED.items()}},
        "setup": "alter table orders add total numeric(14,2), add product text",
    }
    yield Case("expressions: empty table", orders, whole, [tuned_with_expressions], **derived)
    yield Case("expressions: 2% changed", orders, few_changed, [tuned_with_expressions], two_days, **derived)
    lenient = {"feed": {"checks": {"max_bad_rows": "2%"}}, "same_table": False}
    yield Case("1% bad values", orders.but(bad="value"), whole, **clean, **lenient)
    positive = "alter table orders add check (quantity > 0);"
    yield Case("1% against a CHECK", orders.but(bad="constraint"), whole, setup=positive, **clean, **lenient)
