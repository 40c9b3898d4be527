"""A delivery's place in the order in which the table should have met its files."""

import posixpath
import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.delivery import Delivery

MISNAMED_FROM = timedelta(days=31)
"""A day this far ahead is taken for a mistake in the name, and is not waited for."""


@dataclass(frozen=True)
class Position:
    day: date
    rank: str
    """Orders the deliveries of one day."""
    arrival: int
    """The id of the first attempt at this version of the file."""
    by_arrival: bool

    @classmethod
    def of(cls, delivery: Delivery, arrival: int) -> Self:
        rank = f"~{arrival:020}" if delivery.by_arrival else name_rank(delivery.name)
        return cls(delivery.day, rank, arrival, delivery.by_arrival)


def name_rank(name: str) -> str:
    """Sorts `part2` before `part10`, and `orders` before `orders-v2`."""
    padded = re.sub(r"\d+", lambda digits: f"{int(digits[0]):030}", posixpath.splitext(name)[0].lower())
    return f"{padded[:800]}\x01{name[-400:]}"


def last_due_day(feed: Feed) -> date:
    """The latest day whose file may load now. It is tomorrow, since the sender may be in a zone further east."""
    return feed.today() + timedelta(days=1 + max(feed.source.day_offset, 0))


def is_early(feed: Feed, day: date) -> bool:
    """Whether a file of this day is to be left until it is due."""
    return last_due_day(feed) < day <= feed.today() + MISNAMED_FROM
