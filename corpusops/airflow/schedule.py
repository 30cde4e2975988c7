"""When a DAG runs."""

from airflow.sdk import Asset, CronDataIntervalTimetable
from airflow.sdk.exceptions import AirflowTimetableInvalid

from corpusops.errors import RecipeError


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
