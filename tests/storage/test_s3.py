"""S3 as an output, on moto. test_contract.py has what every storage must do."""

import json
import random

import numpy as np
import pytest

import corpusops
from corpusops.errors import StorageError, TransientError
from corpusops.stages.export import soundness
from corpusops.storage.locations import storage_for
from corpusops.storage.s3 import PART_BYTES
from corpusops.store.store import Store
from tests.helpers import edit_recipe, run_cli, tokens_of

LARGE = random.Random(0).randbytes(PART_BYTES + 5)


def error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>"


def fail_once(s3, wanted, reply, applied=False):
    """Returns a list that is empty once a request for which `wanted` holds has had `reply`."""
    left = [reply]

    def between(request, forward):
        if not (left and wanted(request)):
            return forward()
        forward() if applied else request.get_data()
        return left.pop()

    s3.between = between
    return left


def test_a_build_gives_the_local_version_batches_and_export(s3, project):
    local = corpusops.build(edit_recipe(project, exports={"megatron": "for"}), workers=1)
    edit_recipe(project, output=f"{s3.url}/out", exports={"megatron": f"{s3.url}/for"})
    assert corpusops.build(project, workers=2).version == local.version
    near, far = corpusops.load(project.parent / "out"), corpusops.load(f"{s3.url}/out")
    assert tokens_of(far, "validation") == tokens_of(near, "validation")
    first = [next(iter(corpusops.Loader(one["train"], batch_size=4))) for one in (near, far)]
    assert np.array_equal(first[0]["input_ids"], first[1]["input_ids"])
    exported = list(project.parent.glob("for/**/*.bin"))
    for path in exported:
        assert Store(s3.url).read_bytes(str(path.relative_to(project.parent))) == path.read_bytes()
    assert exported and not [name for name in s3.names() if ".spool" in name]


@pytest.mark.ci
def test_the_commands_work(s3, project):
    def run(*arguments, code=0):
        done = run_cli(*arguments, "--json", cwd=project.parent)
        assert done.returncode == code, done.stderr
        return done.stdout

    store = Store(out := f"{s3.url}/out")
    first = corpusops.build(
        edit_recipe(project, output=out, checks={"max_shrink": None}), 1
    ).version
    assert first in run("show", out)
    assert "180" in run("sql", out, "select count(*) from documents")
    lost, damaged = list(store.entries("data/tokens"))[:2]
    store.delete(lost)
    store.write_bytes(damaged, store.read_bytes(damaged)[::-1])
    assert json.loads(run("verify", out, "--repair"))["ok"]
    (project.parent / "in/s2.jsonl").unlink()
    second = json.loads(run("build", project))["version"]
    assert json.loads(run("gc", out, "--keep", 1, "--delete"))["dropped"] == [first]
    assert second in run("export", out, "--format", "parquet", "--to", f"{s3.url}/for")
    assert json.loads(run("verify", out))["ok"]


@pytest.mark.parametrize("header", ["HTTP_IF_NONE_MATCH", "HTTP_IF_MATCH"])
def test_a_server_that_ignores_a_condition_is_refused_before_any_work(s3, project, header):
    def ignoring(request, forward):
        request.environ.pop(header, None)
        return forward()

    s3.between = ignoring
    with pytest.raises(StorageError, match="does not keep the conditions"):
        corpusops.build(edit_recipe(project, output=f"{s3.url}/out"), workers=1)
    assert s3.names() == []


@pytest.mark.parametrize(
    ("reply", "applied"),
    [(error(503, "SlowDown"), True), (error(409, "ConditionalRequestConflict"), False)],
)
def test_an_update_is_applied_once_whatever_becomes_of_its_reply(s3, reply, applied):
    storage, location = storage_for(s3.url), f"{s3.url}/a"
    storage.write(location, b"x")
    left = fail_once(s3, lambda request: request.method == "PUT", reply, applied)
    storage.update(location, lambda stored: stored + b"y")
    assert (storage.read(location), left) == (b"xy", [])


def test_an_update_of_what_was_deleted_meanwhile_starts_again(s3):
    storage, location = storage_for(s3.url), f"{s3.url}/a"
    storage.write(location, b"x")
    storage.update(location, lambda stored: storage.delete(location) or b"%a" % stored)
    assert storage.read(location) == b"None"


@pytest.mark.parametrize(
    ("data", "step", "reply"),
    [
        (b"small", "", error(400, "BadDigest")),
        (LARGE, "partNumber=2", error(503, "SlowDown")),
        (LARGE, "uploadId", error(404, "NoSuchUpload")),
    ],
    ids=["damaged", "part", "lapsed"],
)
def test_an_upload_has_a_checksum_and_survives_a_fault(s3, data, step, reply):
    storage, location = storage_for(s3.url), f"{s3.url}/a"
    storage.write(location, b"before")

    def wanted(request):
        return step in request.url and "x-amz-checksum-crc32" in request.headers

    left = fail_once(s3, wanted, reply)
    storage.write(location, data)
    assert storage.read(location) == data and not left
    assert "Uploads" not in s3.client.list_multipart_uploads(**s3.at)


def test_an_upload_that_is_given_up_leaves_nothing(s3, impatient):
    def refusing_parts(request, forward):
        refused = "partNumber" in request.args and request.get_data()
        return error(503, "SlowDown") if refused else forward()

    s3.between = refusing_parts
    with pytest.raises(TransientError, match="SlowDown"):
        storage_for(s3.url).write(f"{s3.url}/a", LARGE)
    assert s3.names() == [] and "Uploads" not in s3.client.list_multipart_uploads(**s3.at)


def test_a_missing_bucket_is_named(s3):
    with pytest.raises(StorageError, match="no such bucket"):
        storage_for(s3.url).write("s3://other/a", b"x")
    with pytest.raises(StorageError, match="no such bucket"):
        corpusops.load("s3://other/out")


def test_a_public_bucket_is_read_with_no_signature(s3, monkeypatch):
    s3.client.put_object(**s3.at, Key="a", Body=b"x", ACL="public-read")
    monkeypatch.setenv("FSSPEC_S3_ANON", "true")
    fail_once(s3, lambda request: "Authorization" in request.headers, error(403, "Signed"))
    assert storage_for(s3.url).read(f"{s3.url}/a") == b"x"


def test_an_export_doubts_its_parts_after_a_repair_that_brings_the_old_etag_back(s3):
    store = Store(s3.url)
    store.write_bytes("part", b"x")
    before = store.stat("part")
    after = type(before)(before.location, before.size, before.identity, before.modified + 60)
    soundness.discard_doubtful(store, [before], {})
    assert soundness.discard_doubtful(store, [before], {"part": before}) == []
    assert soundness.discard_doubtful(store, [after], {"part": before}) == ["part"]
