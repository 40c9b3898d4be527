"""The offsets of local times. `zoneinfo` is asked once a day, or once a minute on a day when clocks change."""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from airflow_csv_ingest.reading.arrays import Ints

_EPOCH = datetime(1970, 1, 1)


def offsets(zone: str, local_seconds: Ints) -> tuple[Ints, Ints]:
    """Seconds east of UTC by the rule before and after a change. They differ for a skipped or repeated time."""
    days, day_of = np.unique(local_seconds // 86400, return_inverse=True)
    by_day = np.array([(_at(zone, day * 86400)[0], _at(zone, day * 86400 + 86399)[1]) for day in days.tolist()])
    found = by_day[day_of]
    changing = np.flatnonzero(found[:, 0] != found[:, 1])
    if changing.size:
        minutes, minute_of = np.unique(local_seconds[changing] // 60, return_inverse=True)
        found[changing] = np.array([_at(zone, minute * 60) for minute in minutes.tolist()])[minute_of]
    return found[:, 0], found[:, 1]


@lru_cache(maxsize=100_000)
def _at(zone: str, local_seconds: int) -> tuple[int, ...]:
    local = (_EPOCH + timedelta(seconds=local_seconds)).replace(tzinfo=ZoneInfo(zone))
    return tuple(int((local.replace(fold=fold).utcoffset() or timedelta()).total_seconds()) for fold in (0, 1))
