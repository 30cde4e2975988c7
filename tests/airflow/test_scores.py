"""A recipe's own code on the real scheduler."""

import shutil

import pytest

import corpusops
from tests.airflow.harness import finished, succeeded
from tests.curation.building import ask

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.ci]


def test_functions_go_to_their_queue_and_a_changed_file_is_not_run_for_an_old_plan(airflow):
    airflow.recipes.mkdir(parents=True, exist_ok=True)
    code = airflow.recipes / "scored.py"
    code.write_text(
        "size = lambda texts: map(len, texts)\ncut = lambda texts: [t[:3] for t in texts]"
    )
    web = {"files": str(airflow.folder / "scored/in"), "edit": "scored.py:cut"}
    sources = {"web": web | {"scores": {"size": "scored.py:size"}}}
    dataset = airflow.add("scored", sources=sources, airflow={"workers": 2, "score_queue": "gpu"})
    succeeded(run := airflow.trigger(dataset))
    queued = [one["task_id"] for one in run.tasks() if one["queue"] == "gpu"]
    assert queued == ["score", "score"]
    assert ask(corpusops.load(dataset.out), "select distinct size from documents") == [(3,)]

    shutil.rmtree(dataset.out / "data/columns")
    code.write_text(f"open({str(ran := dataset.folder / 'ran')!r}, 'w')")
    airflow.clear(run, "account")
    assert finished(run) == "failed"
    assert "loaded only from beside a recipe" in airflow.log(run, "score")
    assert not ran.exists()
