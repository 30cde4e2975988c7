"""When a DAG runs, and which day a run builds."""

import datetime

from airflow.sdk import Asset, CronDataIntervalTimetable
from airflow.sdk.exceptions import AirflowTimetableInvalid

from corpusops.errors import RecipeError, UsageError

_DAY = datetime.timedelta(1)


def schedule_of(schedule: str | list[str] | None) -> object:
    """A recipe's `airflow.schedule`, as a DAG takes it."""
    if not schedule:
        return None
    if isinstance(schedule, list):
        # References, since a second definition of an asset could clash with its producer's.
        return [Asset.ref(uri=one) if "://" in one else Asset.ref(name=one) for one in schedule]
    # Airflow gives a bare cron string intervals of no width, which would hold no day.
    timetable = CronDataIntervalTimetable(schedule, "UTC")
    try:
        timetable.validate()
    except AirflowTimetableInvalid:
        raise RecipeError(
            f"airflow.schedule cannot be {schedule!r}. Give five cron fields, as '0 3 * * *', "
            "or @hourly, @daily, @weekly, @monthly, @quarterly or @yearly, or a list of assets."
        ) from None
    return timetable


def date_of_run(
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
    day = (end or run_after).astimezone(datetime.UTC).date() - _DAY
    if day >= datetime.datetime.now(datetime.UTC).date():
        raise UsageError(
            f"This run is for {day}, which is not over yet in UTC. Clear the run once it is."
        )
    return day
