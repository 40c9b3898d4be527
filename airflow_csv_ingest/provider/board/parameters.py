"""The values that the board's addresses take, with their limits."""

from datetime import date
from typing import Annotated

from fastapi import Path, Query

_LARGEST_ID = 2**63 - 1
# Far enough from the ends of the calendar to step a year either way.
_FIRST_DAY = date(3, 1, 1)
_LAST_DAY = date(9997, 1, 1)

DayCount = Annotated[int, Query(ge=1, le=366)]
DayInPath = Annotated[date, Path(ge=_FIRST_DAY, le=_LAST_DAY)]
OptionalDay = Annotated[date | None, Query(ge=_FIRST_DAY, le=_LAST_DAY)]
IdInPath = Annotated[int, Path(ge=0, le=_LARGEST_ID)]
OptionalId = Annotated[int | None, Query(ge=0, le=_LARGEST_ID)]
