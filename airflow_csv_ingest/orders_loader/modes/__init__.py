"""The write modes, one in each file. No other code asks which mode a load has; it asks the `Mode` instead.

docs/architecture.md lists the steps to add one.
"""

from airflow_csv_ingest.feed import Target
from airflow_csv_ingest.ledger.records import ModeTraits
from airflow_csv_ingest.orders_loader.modes.append import Append
from airflow_csv_ingest.orders_loader.modes.base import Mode, WriteRequest
from airflow_csv_ingest.orders_loader.modes.history import History
from airflow_csv_ingest.orders_loader.modes.replace_day import ReplaceDay
from airflow_csv_ingest.orders_loader.modes.snapshot import Snapshot
from airflow_csv_ingest.orders_loader.modes.upsert import Upsert
from airflow_csv_ingest.orders_loader.modes.window import Window

__all__ = ["MODE_TRAITS", "Mode", "WriteRequest", "mode_named", "mode_of"]

# On one day, the files of different feeds load in this order: from the whole table to single rows.
_MODES: dict[str, Mode] = {mode.name: mode for mode in (History(), Snapshot(), ReplaceDay(), Append(), Upsert())}

MODE_TRAITS = ModeTraits(
    in_order=list(_MODES),
    insert_only=[name for name, mode in _MODES.items() if mode.only_inserts],
    with_key_history=[name for name, mode in _MODES.items() if mode.keeps_key_history],
)


def mode_named(name: str) -> Mode:
    """Return the mode of a load in the ledger."""
    return _MODES[name]


def mode_of(target: Target) -> Mode:
    """Return the mode of a feed."""
    return Window() if target.window else _MODES[target.mode]
