"""The modes that a feed file can name, and what each asks of the other keys. `orders_loader.modes` runs them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModeKeys:
    needs: tuple[str, ...]
    """The keys of `target` that must be set."""
    takes: tuple[str, ...]
    """Those of `KEYS_OF_SOME_MODES` that may be."""
    allows_separate_parts: bool
    """Whether a day's parts can load one by one. In a mode that deletes, they would delete each other's rows."""
    allows_hours: bool = True
    """Whether a file can stand for an hour."""


MODE_KEYS = {
    "upsert": ModeKeys((), ("day_column", "version", "delete_when", "deleted_column"), allows_separate_parts=True),
    "append": ModeKeys((), ("day_column",), allows_separate_parts=True),
    "snapshot": ModeKeys((), ("day_column", "deleted_column"), allows_separate_parts=False),
    "replace_day": ModeKeys(("day_column",), ("day_column", "window"), allows_separate_parts=False, allows_hours=False),
    "history": ModeKeys(("key",), ("valid_from", "valid_to"), allows_separate_parts=False, allows_hours=False),
}
KEYS_OF_SOME_MODES = {key for keys in MODE_KEYS.values() for key in keys.takes}
