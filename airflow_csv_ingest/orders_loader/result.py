"""What a load did: one object for the screen, JSON, XCom and the ledger."""

from dataclasses import asdict, dataclass, field
from datetime import date
from typing import Any

from airflow_csv_ingest.ledger.records import COUNTS, Status


@dataclass(frozen=True)
class LoadResult:
    """`rows` is the sum of the seven counts after it. For a plain rerun, `load_id` is the load that did the work."""

    status: Status
    feed: str
    file: str
    day: date | None = None
    sha256: str | None = None
    load_id: int | None = None
    rows: int = 0
    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    superseded: int = 0
    duplicates: int = 0
    rejected: int = 0
    filtered: int = 0
    deleted: int = 0
    alarms: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    seconds: float = 0.0
    files: list[str] = field(default_factory=list)
    """The parts of a set, or else only `file`."""

    def summary(self) -> str:
        """Say in one line what became of the file."""
        text = f"{self.file}: {self.status.replace('_', ' ')} for {self.day}"
        counts = {name: getattr(self, name) for name in COUNTS if name != "rows"}
        details = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        return f"{text}, {self.rows:,} rows ({details}) in {self.seconds:.2f} s" if details else text

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"day": self.day.isoformat() if self.day else None}
