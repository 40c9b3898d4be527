"""`source.holidays`: calendars of the `holidays` package, and single dates."""

from collections.abc import Container
from datetime import date
from functools import cache


@cache
def holidays_named(name: str) -> Container[date]:
    """Return the days of a date, a country such as `US`, a region such as `DE-BY`, or a market such as `NYSE`."""
    if name[:1].isdigit():
        return {date.fromisoformat(name)}
    import holidays  # takes a tenth of a second, which most feeds need not pay

    code, _, region = name.partition("-")
    try:
        return holidays.country_holidays(code, subdiv=region or None)
    except NotImplementedError:
        raise ValueError(f"{name!r} is not a date, or a calendar such as US, DE-BY or NYSE") from None
