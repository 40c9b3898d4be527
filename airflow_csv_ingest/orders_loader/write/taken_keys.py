"""Noting which keys a load takes from earlier ones, so that an undo can give them back."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from psycopg.rows import class_row

from airflow_csv_ingest.ledger import Ledger, key_history
from airflow_csv_ingest.ledger.key_history import NewPart
from airflow_csv_ingest.orders_loader.write.key_sets import KeyPart, KeySet, among, from_parquet, stored_parts
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.reading.arrays import to_arrow


class TakenKeys:
    """Collects which of the `held` keys of a load each earlier one had."""

    def __init__(self, held: KeySet) -> None:
        self._held = held
        self._lines: dict[int, LineSet] = defaultdict(LineSet)

    def add(self, earlier_load_id: int, part: KeyPart) -> None:
        """Note that the load takes its keys out of this part."""
        for lines in self._held.lines_in(part):
            self._lines[earlier_load_id].add(lines)

    def store(self, ledger: Ledger, load_id: int) -> None:
        """Store the keys that were taken, or the others if those are fewer."""
        count = sum(part.count for part in self._held.parts)
        for taken_from, lines in self._lines.items():
            all_but = 2 * len(lines) > count
            listed = self._held.without(lines) if all_but else self._held.only(lines)
            note_taken(ledger, load_id, taken_from, listed, all_but)


def note_taken(ledger: Ledger, load_id: int, taken_from: int, listed: KeySet, all_but: bool) -> None:
    """Record that a load has taken the listed keys from an earlier one, or all its keys but these."""
    parquets = (part.parquet for part in listed.parts) if listed.parts else [None]
    for parquet in parquets:
        ledger.run("note_taken_keys", load_id=load_id, taken_from=taken_from, all_but=all_but, parquet=parquet)


@dataclass(frozen=True)
class _Taking:
    """The rows of the table `taken_keys` for one load and an earlier one."""

    taken_from: int
    is_undone: bool
    all_but: bool
    parquets: list[bytes]

    def taken_among(self, keys: pa.Array) -> pa.Array:
        is_listed = np.zeros(len(keys), bool)
        for parquet in self.parquets:
            is_listed |= among(keys, from_parquet(parquet))
        return keys.filter(to_arrow(is_listed != self.all_but))


def give_back(ledger: Ledger, load_id: int) -> None:
    """Have an undone load's keys held again by the loads that had them before."""
    for (signature,) in ledger.run("key_signature", load_id=load_id).fetchall():
        for part in stored_parts(ledger, [load_id]):
            for holder, keys in _earlier_holders(ledger, load_id, part.keys()):
                back = KeyPart.of(keys)
                key_history.store(
                    ledger, signature, holder, [NewPart(holder, back.count, back.low, back.high, back.parquet)]
                )
    ledger.run("drop_keys", load_id=load_id)


def _earlier_holders(ledger: Ledger, load_id: int, keys: pa.Array) -> Iterator[tuple[int, pa.Array]]:
    """Yield each load from which some of these keys were taken. An undone one passes them on."""
    waiting = [(load_id, keys)]
    while waiting:
        taker, keys = waiting.pop()
        for taking in ledger.fetch("taken_keys", class_row(_Taking), load_id=taker):
            taken = taking.taken_among(keys)
            if len(taken) and taking.is_undone:
                waiting.append((taking.taken_from, taken))
            elif len(taken):
                yield taking.taken_from, taken
