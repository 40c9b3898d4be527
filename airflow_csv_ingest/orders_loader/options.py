"""What a person can ask of a load."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LoadOptions:
    reload: bool = False
    """Apply a file again despite the ledger."""
    accept: bool = False
    """Waive the guards that are judgements, and clear the alarms."""
    force: bool = False
    """Write the file even over newer data."""
    dry_run: bool = False
    """Give the counts and the verdicts, and keep nothing."""
    adopt: bool = False
    """Only enter the file in the ledger, as one that the table already holds."""

    @property
    def by_a_person(self) -> bool:
        """Whether a person is going back to a file that has had its verdict."""
        return self.reload or self.accept or self.force


DEFAULT_OPTIONS = LoadOptions()
