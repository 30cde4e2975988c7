"""Which day a run builds."""

import datetime

from corpusops.errors import UsageError

_DAY = datetime.timedelta(1)


def day_of_run(
    start: datetime.datetime | None,
    end: datetime.datetime | None,
    run_after: datetime.datetime,
    dated: bool,
) -> datetime.date | None:
    """The last UTC day that is over at the end of the run's interval.

    With no interval it is the day before the run was due, so a retry after midnight builds the
    same day. A recipe that is not `dated` then needs none.
    """
    if start == end and not dated:
        return None
    return (end or run_after).astimezone(datetime.UTC).date() - _DAY


def if_over(day: datetime.date | None) -> datetime.date | None:
    if day and day >= datetime.datetime.now(datetime.UTC).date():
        raise UsageError(
            f"This run is for {day}, which is not over yet in UTC. Clear the run once it is."
        )
    return day
