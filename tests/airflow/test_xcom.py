import json

import msgspec
import pytest

from corpusops.airflow.xcom import ProgressPusher, message_of, progress_value
from corpusops.errors import InputError
from corpusops.stages.ingest.progress import LATEST, Place, Progress, Reached


@pytest.mark.parametrize("letter", ["a", "😀", "\x01", '"'])
def test_values_stay_under_16_kb_whatever_the_names(letter):
    name, big = f"web/{letter * 4000}/last.jsonl", 2**63
    progress = Progress(1023, big, big, name, big, big, [big] * LATEST, *[big] * 4)
    progress.resumed = [Place(name, big, big)] * LATEST
    progress.checkpoints = [Reached(name, *[big] * 6)] * LATEST
    value = progress_value(progress)
    assert len(json.dumps(value)) < 16_000
    shard = msgspec.convert(value, Progress).checkpoints[0].shard
    assert shard.startswith("web/") and shard.endswith("/last.jsonl")

    message = message_of(InputError(f"Cause: {letter * 100_000} Remedy."))
    assert len(json.dumps(message)) < 16_000
    assert message.startswith("Cause: ") and message.endswith(" Remedy.")


def test_an_unexpected_error_is_named_and_ours_speak_for_themselves():
    assert message_of(KeyError("x")) == "KeyError: 'x'"
    assert message_of(InputError("Bad \x1b[2J name.")) == r"Bad \x1b[2J name."


def test_pushes_are_few_and_the_first_and_last_checkpoints_are_among_them():
    pushed = []
    pusher, progress = ProgressPusher(pushed.append), Progress(0, 1, 100)
    pusher.report(progress)
    for number in range(1000):
        progress.checkpoints = [Reached("a", number, 0, 0, 0, 0, 0)]
        pusher.report(progress)
    pusher.flush()
    assert len(pushed) < 10
    assert [pushed[at]["checkpoints"][0]["segment"] for at in (1, -1)] == [0, 999]
