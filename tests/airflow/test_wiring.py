"""Which task deals a stage, with threads for tasks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from corpusops.airflow.wiring import deal_next_if_last, deal_of, next_tasks
from corpusops.errors import TransientError
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import run_stages
from corpusops.stages.pipeline import STAGES, Stage
from corpusops.stages.plan.freezing import Options, make_plan
from tests.airflow.harness import Dataset

ANNOTATE = next(one for one in STAGES if one.name == "annotate")
CURATE = {"dedup": "near", "mix": {"tokens": 2000, "shares": {"web": 1}}}


def accounted(folder, **settings):
    recipe = load_recipe(Dataset.write("web", folder, folder, curate=CURATE, **settings).recipe)
    run_stages(make_plan(recipe, Options()), before="annotate")
    run_stages(planned := make_plan(recipe, Options(workers=4)), before="annotate")
    return planned


@pytest.fixture
def planned(tmp_path):
    planned = accounted(tmp_path)
    assert next_tasks(None, planned, "account") == [0, 1, 2, 3]
    return planned


@pytest.fixture
def dealt(planned, monkeypatch):
    """The stages that are dealt from now on."""
    names = []
    monkeypatch.setattr(Stage, "deal", lambda stage, _: names.append(stage.name) or 1)
    return names


def finish(planned, *tasks):
    for task in tasks:
        deal_next_if_last(planned, ANNOTATE, deal_of(None, planned, ANNOTATE), task)


def test_a_small_input_gets_one_task_for_each_stage(tmp_path):
    assert next_tasks(None, accounted(tmp_path, segment_bytes=2**27), "account") == [0]


def test_of_tasks_that_finish_together_one_deals(planned, dealt):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            list(pool.map(lambda task: finish(planned, task), next_tasks(None, planned, "account")))
    assert dealt == ["annotate", "filter"] * 20


def test_only_the_last_task_deals_and_not_again_when_it_is_cleared(planned, dealt):
    finish(planned, 3, 0, 0, 1)
    assert dealt == []
    finish(planned, 2)
    assert dealt == ["filter"]
    finish(planned, 0, 1, 2, 3)
    assert dealt == ["filter"]


def test_a_task_that_failed_to_deal_does_so_at_its_retry(planned, dealt, monkeypatch):
    def fail(*_):
        raise TransientError("An outage.")

    with monkeypatch.context() as patch, pytest.raises(TransientError, match="next stage, filter"):
        patch.setattr(Stage, "deal", fail)
        finish(planned, 0, 1, 2, 3)
    finish(planned, 0)
    assert dealt == []
    finish(planned, 3)
    assert dealt == ["filter"]
