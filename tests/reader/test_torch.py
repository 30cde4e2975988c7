"""Real DataLoader workers, a real process group, the example and the manual."""

import json
import re
import shlex
import subprocess
import sys
from itertools import islice

import pytest

import corpusops
from corpusops import Loader
from corpusops.errors import UsageError
from tests.helpers import ROOT, char_ids, doc_code, make_records, run_cli, write_recipe, write_shard
from tests.reader.corpora import build, scattered, take
from tests.storage.bucket import bucket_fixture  # noqa: F401

pytestmark = [pytest.mark.ci, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return scattered(tmp_path_factory.mktemp("torch"), "best_fit", count=60)[0]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for seed, name in enumerate(("web", "code")):
        write_shard(folder / name / "a.jsonl", make_records(300, seed))
        settings = {"sources": {name: {"files": name}}, "splits": {"train": 4, "validation": 1}}
        corpusops.build(write_recipe(folder, f"{name}.yaml", output=f"out/{name}", **settings), 1)
    return folder


def python(*arguments):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_blocks_and_the_loader_work_in_workers(data, method):
    from torch.utils.data import DataLoader

    blocks, options = data["train[2:]+test"], {"num_workers": 1, "multiprocessing_context": method}
    wanted = [blocks[at].tolist() for at in range(len(blocks))]
    batches = DataLoader(blocks, batch_size=5, collate_fn=list, **options)
    assert [block.tolist() for batch in batches for block in batch] == wanted
    loader = Loader(blocks, 8, epochs=1)
    assert take(loader.torch(**options), 99) == take(loader, 99)


def test_the_cursor_counts_what_was_handed_out_on_any_number_of_workers(data):
    wanted, seen, cursor = take(Loader(data, 4), 12), [], Loader(data, 4).state_dict()
    for workers, steps in [(2, 3), (0, 2), (1, 2), (2, 5)]:
        loader = Loader(data, 4)
        loader.load_state_dict(cursor)
        seen += take(loader.torch(num_workers=workers), steps)
        cursor = loader.state_dict()
    assert seen == wanted
    with pytest.raises(UsageError, match="Leave out `shuffle`"):
        loader.torch(shuffle=True)


def test_a_datasets_own_workers_cannot_repeat_each_others_batches(data):
    from torch.utils.data import DataLoader, IterableDataset, get_worker_info

    def through_workers(make):
        class Wrapped(IterableDataset):
            def __iter__(self):
                return iter(make())

        options = {"num_workers": 2, "multiprocessing_context": "fork"}
        return take(DataLoader(Wrapped(), batch_size=None, **options), 2)

    outside = Loader(data, 4, rank=0, world_size=1)
    for make in (lambda: outside, lambda: Loader(data, 4)):
        with pytest.raises(UsageError, match=r"loader\.torch"):
            through_workers(make)
    halves = through_workers(lambda: Loader(data, 4, rank=get_worker_info().id, world_size=2))
    assert halves[0]["input_ids"] + halves[1]["input_ids"] == take(outside, 1)[0]["input_ids"]


def test_workers_cannot_repeat_each_others_ordered_batches(data):
    from torch.utils.data import DataLoader, IterableDataset, get_worker_info

    def through_workers(make):
        class Wrapped(IterableDataset):
            def __iter__(self):
                return (batch.data for batch in make())

        options = {"num_workers": 2, "multiprocessing_context": "fork"}
        return [one.T.tolist() for one in islice(DataLoader(Wrapped(), None, **options), 2)]

    outside = data.ordered("train", 2, 8, rank=0, world_size=1)
    for make in (lambda: outside, lambda: data.ordered("train", 2, 8)):
        with pytest.raises(UsageError, match="would give the same batches"):
            through_workers(make)
    first, second = through_workers(lambda: data.ordered("train", 2, 8, 0, get_worker_info().id, 2))
    assert first + second == next(iter(outside)).data.T.tolist()


def test_for_transformers_marks_each_document_and_the_padding(tmp_path):
    batch = next(iter(Loader(build(tmp_path, ["ab", "c"], size=8), 2, epochs=1)))
    arguments, labels = corpusops.for_transformers(batch), batch["labels"][0].tolist()
    assert labels[:5] == char_ids(["ab", "c"])
    assert arguments["labels"].tolist() == [
        [-100, *labels[1:3], -100, labels[4], -100, -100, -100],
        [-100] * 8,
    ]
    assert arguments["position_ids"].tolist() == [[0, 1, 2, 0, 1, 0, 1, 2], list(range(8))]
    assert (arguments["cu_seq_lens_q"].tolist(), arguments["max_length_k"]) == ([0, 3, 5, 8, 16], 8)
    with pytest.raises(UsageError, match="takes a Loader's batch"):
        corpusops.for_transformers({"input_ids": batch["input_ids"]})
    single = corpusops.for_transformers(batch, documents="one_per_row")
    assert single["labels"].tolist() == [[-100, *labels[1:3]], [-100, labels[4], -100]]
    with pytest.raises(UsageError, match="not 'one-per-row'"):
        corpusops.for_transformers(batch, documents="one-per-row")


def test_the_trainers_rows_are_refused_to_anything_but_a_trainer(data):
    from torch.utils.data import DataLoader

    rows = Loader(data, 8, epochs=1).trainer_dataset()
    with pytest.raises(UsageError, match="cannot find its Trainer"):
        next(iter(DataLoader(rows, 8)))


def test_forked_workers_read_a_bucket(bucket, data):
    blocks = corpusops.load(bucket.put_folder(data.store.root, "data"))["train"]
    blocks[0]
    batches = Loader(blocks, 4, epochs=1).torch(num_workers=2, timeout=60)
    assert take(batches, 99) == take(Loader(data, 4, epochs=1), 99)


def test_ranks_come_from_torch_distributed_once_it_is_set_up(data, tmp_path, monkeypatch):
    from torch import distributed, multiprocessing

    def job(rank):
        distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=rank, world_size=2)
        (tmp_path / str(rank)).write_text(json.dumps(take(Loader(data, 4), 1)[0]["input_ids"]))
        distributed.barrier()

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.start_processes(job, nprocs=2, start_method="fork")
    rows = [row for rank in "01" for row in json.loads((tmp_path / rank).read_text())]
    assert rows == take(Loader(data, 4), 1)[0]["input_ids"]


def test_the_example_lowers_its_loss_and_resumes(project, tmp_path, monkeypatch):
    def losses(*options):
        output = python(
            ROOT / "examples/train.py", project / "web.yaml", "--batch-size", 4, *options
        )
        return [float(loss) for loss in re.findall(r"loss (\S+)", output)]

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    saving = ("--checkpoint", tmp_path / "run.pt")
    first, rest = losses("--steps", 15, *saving), losses("--steps", 40, *saving)
    assert (len(first), len(rest)) == (15, 25)
    assert max(rest) < first[0] * 0.75
    assert sum(rest[-5:]) < sum(first[:5]) / 2


def test_the_manuals_code_runs(project, monkeypatch):
    monkeypatch.chdir(project)
    names = {}
    for code in doc_code("guides/training.md") + doc_code("reference/reader.md"):
        exec(code, names)
    (project / "cursor.json").write_text(json.dumps(names["cursor"]))
    (commands,) = doc_code("guides/training.md", "sh")
    outputs = [run_cli(*shlex.split(line)[1:]) for line in commands.splitlines()]
    assert [done.returncode for done in outputs] == [0] * 3
    assert names["seen"].id in outputs[1].stdout == outputs[2].stdout
