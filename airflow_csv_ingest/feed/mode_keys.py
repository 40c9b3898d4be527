"""The modes that a feed file can name, and what each asks of the other keys. `orders_loader.modes` runs them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModeKeys:
    needs_day_column: bool
    allows_parts: bool
    """Whether a day can come as several files. In a mode that deletes, they would delete each other's rows."""


MODE_KEYS = {
    "upsert": ModeKeys(needs_day_column=False, allows_parts=True),
    "append": ModeKeys(needs_day_column=False, allows_parts=True),
    "snapshot": ModeKeys(needs_day_column=False, allows_parts=False),
    "replace_day": ModeKeys(needs_day_column=True, allows_parts=False),
}
