"""The offsets of local times. `zoneinfo` is asked once a day, or once a minute on a day when clocks change."""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from airflow_csv_ingest.reading.arrays import Ints, Mask

SECONDS_PER_DAY = 86400
_EPOCH = datetime(1970, 1, 1)


def offsets(zone: str, local_seconds: Ints) -> tuple[Ints, Ints]:
    """Return the seconds east of UTC before and after clocks change. They differ for a skipped or repeated time."""
    days, day_of_value = np.unique(local_seconds // SECONDS_PER_DAY, return_inverse=True)
    by_day = np.array([_offsets_around_day(zone, day) for day in days.tolist()])
    found = by_day[day_of_value]
    changing = np.flatnonzero(found[:, 0] != found[:, 1])
    if changing.size:
        minutes, minute_of_value = np.unique(local_seconds[changing] // 60, return_inverse=True)
        by_minute = np.array([_offsets_at(zone, minute * 60) for minute in minutes.tolist()])
        found[changing] = by_minute[minute_of_value]
    return found[:, 0], found[:, 1]


def offsets_by_name(zone: str, name: str, local_seconds: Ints) -> tuple[Ints, Mask]:
    """Return the seconds east of UTC that a name such as `pdt` stands for, and on which days the zone uses it."""
    days, day_of_value = np.unique(local_seconds // SECONDS_PER_DAY, return_inverse=True)
    by_day = [_offset_named(zone, name, day) for day in days.tolist()]
    is_used = np.array([offset is not None for offset in by_day])
    return np.array([offset or 0 for offset in by_day])[day_of_value], is_used[day_of_value]


@lru_cache(maxsize=100_000)
def _offset_named(zone: str, name: str, day: int) -> int | None:
    start = (_EPOCH + timedelta(days=day)).replace(tzinfo=ZoneInfo(zone))
    end = start.replace(hour=23, minute=59, fold=1)
    found = {moment.utcoffset() or timedelta() for moment in (start, end) if (moment.tzname() or "").lower() == name}
    return int(found.pop().total_seconds()) if len(found) == 1 else None


def _offsets_around_day(zone: str, day: int) -> tuple[int, int]:
    at_start, _ = _offsets_at(zone, day * SECONDS_PER_DAY)
    _, at_end = _offsets_at(zone, (day + 1) * SECONDS_PER_DAY - 1)
    return at_start, at_end


@lru_cache(maxsize=100_000)
def _offsets_at(zone: str, local_seconds: int) -> tuple[int, int]:
    local = (_EPOCH + timedelta(seconds=local_seconds)).replace(tzinfo=ZoneInfo(zone))
    before = local.replace(fold=0).utcoffset() or timedelta()
    after = local.replace(fold=1).utcoffset() or timedelta()
    return int(before.total_seconds()), int(after.total_seconds())
