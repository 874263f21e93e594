"""The five fields of a crontab line, in UTC: minute, hour, day of the month, month and weekday."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta

from reconciler import Permanent

_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_YEARS_TO_SEARCH = 8  # The longest wait for a 29 February.


class Schedule:
    def __init__(self, text: str) -> None:
        fields = text.split()
        if len(fields) != len(_RANGES):
            raise Permanent(f"{text!r} does not have five fields, as '*/5 * * * *' has.")
        values = [_values(field, *bounds) for field, bounds in zip(fields, _RANGES, strict=True)]
        self._minutes, self._hours, self._days, self._months, self._weekdays = values
        # If both kinds of day are named, cron takes either.
        self._joins = all if "*" in (fields[2][0], fields[4][0]) else any

    def times_after(self, start: datetime) -> Iterator[datetime]:
        for number in range(366 * _YEARS_TO_SEARCH):
            day = start.astimezone(UTC).date() + timedelta(days=number)
            fits = (day.day in self._days, day.isoweekday() % 7 in self._weekdays)
            if day.month in self._months and self._joins(fits):
                clock = (time(hour, minute) for hour in self._hours for minute in self._minutes)
                moments = (datetime.combine(day, one, UTC) for one in clock)
                yield from (moment for moment in moments if moment > start)


def _values(field: str, least: int, most: int) -> list[int]:
    values: set[int] = set()
    for part in field.split(","):
        match = re.fullmatch(r"(?:\*|(\d\d?)(?:-(\d\d?))?)(?:/([1-9]\d?))?", part)
        if match:
            first = int(match[1] or least)
            last = int(match[2] or (match[1] if match[1] and not match[3] else most))
        if not (match and least <= first <= last <= most):
            raise Permanent(f"{part!r} is not *, a number or a range, from {least} to {most}.")
        values.update(range(first, last + 1, int(match[3] or 1)))
    return sorted(values)
