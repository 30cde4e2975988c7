"""When a DAG runs."""

from airflow.sdk import Asset, CronDataIntervalTimetable
from croniter import croniter

from corpusops.errors import RecipeError


def schedule_of(schedule: str | list[str] | None) -> object:
    """A recipe's `airflow.schedule`, as a DAG takes it."""
    if not schedule:
        return None
    if isinstance(schedule, list):
        if times := [one for one in schedule if one.startswith("@") or croniter.is_valid(one)]:
            raise RecipeError(
                f"airflow.schedule is a list, so it names assets, and {times[0]!r} is a time. "
                f"Write it with no list: `schedule: {times[0]!r}`."
            )
        # References, since a second definition of an asset could clash with its producer's.
        return [Asset.ref(uri=one) if "://" in one else Asset.ref(name=one) for one in schedule]
    # Airflow gives a bare cron string intervals of no width, which would hold no day.
    timetable = CronDataIntervalTimetable(schedule, "UTC")
    cron = timetable.expression
    # A sixth field would be taken for seconds, where other crons have them first.
    if len(cron.split()) > 5 or not croniter.is_valid(cron):
        raise RecipeError(
            f"airflow.schedule cannot be {schedule!r}. Give five cron fields, as '0 3 * * *', "
            "or @hourly, @daily, @weekly, @monthly, @quarterly or @yearly, or a list of assets."
        )
    try:
        croniter(cron).get_next()
    except ValueError:
        raise RecipeError(f"airflow.schedule is {schedule!r}, a date that never comes.") from None
    return timetable
