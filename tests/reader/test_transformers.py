"""transformers' own models and Trainer, alone and under torchrun, in an environment of theirs."""

import json
import math
import os
import subprocess
from pathlib import Path

import pytest

from benchmarks.harness import peer_python
from corpusops import Loader
from tests.helpers import ROOT
from tests.reader.corpora import build, take, texts_of

pytestmark = pytest.mark.ci

HYBRIDS = ["Qwen3.5", "OLMo-hybrid", "LFM2", "Granite-hybrid", "Falcon-H1", "Mamba"]
ENVIRONMENT = {
    "PYTHONPATH": str(ROOT),
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    texts = texts_of([5, 9, 3, 12, 7] * 26)
    return build(tmp_path_factory.mktemp("transformers"), texts, "complete", 27)


def run(task, data, folder, *launcher, more=()):
    script = Path(__file__).with_name("with_transformers.py")
    command = [peer_python("transformers"), *launcher, script, task, data.address, folder, *more]
    options = {"capture_output": True, "text": True, "timeout": 900}
    done = subprocess.run(command, env=os.environ | ENVIRONMENT, check=False, **options)
    found = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    assert found, done.stderr
    return found, done


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    return run("alone", data, tmp_path_factory.mktemp("alone"))[0][0]


@pytest.fixture(scope="module")
def together(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={folder}/at"]
    return run("together", data, folder, *torchrun, *meeting)


@pytest.fixture(scope="module")
def hybrids(data, tmp_path_factory):
    single = build(tmp_path_factory.mktemp("single"), texts_of([5, 9, 3, 12]), "eos", 27)
    return run("hybrids", data, tmp_path_factory.mktemp("hybrids"), more=[single.address])[0][0]


def refused(message):
    return 'documents="one_per_row"' in message and 'documents="may_cross"' in message


def rows_of(ranks, name):
    """Each step's rows. Ranks take turns, two rows at a time."""
    steps = {}
    for step, first in ranks[0][name]["rows"].items():
        turns = range(0, len(first), 2)
        shares = (rank[name]["rows"][step][at : at + 2] for at in turns for rank in ranks)
        steps[int(step)] = [row for share in shares for row in share]
    return steps


@pytest.mark.parametrize("model", ["sdpa", "eager", "flash", "gpt2"])
def test_changing_one_document_leaves_the_others_logits_as_they_were(alone, model):
    inside, outside = alone["logits"][f"{model} for_transformers"]
    assert inside > 1e-3
    assert outside == 0
    assert alone["logits"][f"{model} plain"][1] > 1e-4


@pytest.mark.parametrize("setting", ["tokenizer", "flash", "use_cache"])
def test_trainer_keeps_attention_inside_documents_however_it_is_set_up(alone, setting):
    assert "attention_mask" not in alone[setting]["keys"]
    assert {"cu_seq_lens_q", "use_cache"} <= set(alone[setting]["keys"])
    assert alone[setting]["rows"] == alone["plain"]["rows"]
    assert alone[setting]["loss"] == pytest.approx(alone["plain"]["loss"], abs=1e-6)


def test_trainer_takes_its_length_from_the_loader_and_evaluates(alone, data):
    wanted = [one["input_ids"] for one in take(Loader(data["train[:5]"], 2, epochs=1), 9)]
    assert list(alone["epoch"]["rows"].values()) == wanted
    assert alone["epoch"]["eval_loss"] == [pytest.approx(math.log(160), abs=0.1)]
    assert alone["predicted"] == 5


def test_a_finished_run_goes_on_with_more_steps(alone, data):
    wanted = [one["input_ids"] for one in take(Loader(data["train[:5]"], 2), 4)]
    assert [*alone["plain"]["rows"].values(), *alone["longer"]["rows"].values()] == wanted


def test_settings_that_would_change_the_steps_are_refused(alone):
    for words, message in alone["refused"].items():
        assert isinstance(message, str), words
        assert words in message


@pytest.mark.parametrize("family", ["Llama", "Mixtral"])
def test_a_model_of_attention_alone_gets_packed_rows(hybrids, family):
    inside, outside = hybrids[family]["apart"]
    assert inside > 1e-3
    assert outside < 1e-7
    assert "cu_seq_lens_q" in hybrids[family]["train apart"]["keys"]


@pytest.mark.parametrize("family", HYBRIDS)
def test_a_model_that_reads_across_documents_is_refused_until_one_chooses(hybrids, data, family):
    found = hybrids[family]
    assert refused(found["apart"])
    assert refused(found["train apart"])
    assert found["may_cross"][1] > 1e-6
    wanted = [one["input_ids"] for one in take(Loader(data["train[:4]"], 2, epochs=1), 2)]
    assert list(found["train may_cross"]["rows"].values()) == wanted


@pytest.mark.parametrize("family", ["Llama", *HYBRIDS])
def test_with_one_document_in_a_row_each_is_learnt_as_if_alone(hybrids, data, family):
    found = hybrids[family]
    inside, outside = found["one_per_row"]
    assert inside > 1e-3
    assert outside < 1e-7
    assert found["losses"][0] == pytest.approx(found["losses"][1], abs=1e-5)
    loader = Loader(data["train[:4]"], 2, epochs=1)
    for step, rows in found["train one_per_row"]["rows"].items():
        for row, seen in zip(rows, loader.trace(int(step)), strict=True):
            assert data.decode(row[: seen.stop - seen.start]) == seen.text
    trained = found["train one_per_row"]["loss"] + found["train eos"]["loss"]
    assert [found["eos"], *trained] == pytest.approx([math.log(160)] * 5, abs=1)


@pytest.mark.parametrize("wrapper", ["adapter", "ddp", "compile", "bfloat16"])
def test_a_wrapped_model_is_judged_by_what_it_does(hybrids, wrapper):
    assert hybrids[wrapper][0] == "apart"
    assert "reads across" in hybrids[wrapper][1]


def test_trainer_judges_adapters_collators_and_evaluations(hybrids):
    assert len(hybrids["train adapter"][0]["loss"]) == 2
    assert all(map(refused, [hybrids["train adapter"][1], hybrids["masking"], hybrids["evaluate"]]))
    assert hybrids["evaluate one_per_row"] == pytest.approx(math.log(160), abs=0.2)
    assert "would drop predictions" in hybrids["predict"]
    for choice in ("one_per_row", "may_cross"):
        assert (
            hybrids[f"default collator {choice}"]["loss"]
            == hybrids["Mamba"][f"train {choice}"]["loss"]
        )


def test_an_unknown_family_is_refused_even_while_its_mixing_weights_are_zero(hybrids):
    assert ["This model reads across" in one for one in hybrids["unlisted"]] == [True, True]


def test_both_choices_work_for_a_model_that_takes_no_positions(hybrids):
    apart, single, crossing = hybrids["narrow"]
    assert "This model reads across" in apart
    assert single["loss"] == hybrids["Llama"]["train one_per_row"]["loss"] != crossing["loss"]


def test_a_hybrid_whose_kernel_restarts_gets_one_flat_row(hybrids):
    (inside, outside), trained = hybrids["kernel"]
    assert inside > 1e-3
    assert outside == 0
    assert "seq_idx" in trained["keys"]
    assert [list(map(len, rows)) for rows in trained["rows"].values()] == [[54], [54]]


def test_the_manuals_examples_run(alone):
    assert alone["manual"] == 2


def test_two_ranks_see_every_row_once_at_the_step_that_trace_names(together, data):
    steps, loader = rows_of(together[0], "whole"), Loader(data, 8, seed=5, epochs=1)
    assert len(data["train"]) % 8, "the last step should need padding"
    assert list(steps.values()) == [one["input_ids"] for one in take(loader, 99)]
    seen = loader.trace(range(len(loader)))
    assert sorted(one.line for one in seen) == list(range(1, 131))
    for one in seen:
        assert data.decode(steps[one.step][one.row][one.start : one.stop]) == one.text
    assert all(map(math.isfinite, together[0][0]["whole"]["loss"]))


def test_a_resume_gives_the_same_losses_and_reads_nothing_that_it_skips(together, data):
    ranks, loader = together[0], Loader(data, 8, seed=5, epochs=1)
    assert rows_of(ranks, "resumed") == dict(list(rows_of(ranks, "whole").items())[3:])
    assert ranks[0]["resumed"]["loss"] == ranks[0]["whole"]["loss"]
    later = {one.block for one in loader.trace(range(3, len(loader)), text=False)}
    assert sorted(ranks[0]["read"] + ranks[1]["read"]) == sorted(later) != []


def test_a_hand_made_wrapper_is_right_or_refused(together, data):
    ranks, done = together
    wanted = [one["input_ids"] for one in take(Loader(data, 4), 2)]
    assert list(rows_of(ranks, "wrapped whole").values()) == wanted
    assert done.returncode
    for message in (ranks[0]["wrapped"], ranks[1]["wrapped"], done.stderr):
        assert "Give Trainer `loader.trainer_dataset()`" in message
