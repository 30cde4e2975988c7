"""The real Google client against the strict server: faults, costs and the client's traps."""

import gzip
import multiprocessing
import pickle
import random
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest
import requests

from corpusops.errors import CorruptReadError, InputError, StorageError, TransientError
from corpusops.storage import gcs, gcs_client, stream
from corpusops.storage.concurrency import each
from corpusops.store.store import Store

A = "gs://bucket/a"
DATA = random.Random(0).randbytes(9 * 2**20)
"""Past the size at which the client turns to resumable uploads."""

storage = gcs.GcsStorage()


def fetched(bucket):
    return sum(one["bytes"] for one in bucket.requests("download"))


def test_the_server_refuses_what_it_does_not_model(bucket):
    with pytest.raises(urllib.error.HTTPError, match="501"):
        urllib.request.urlopen(f"{bucket.endpoint}/storage/v1/b/bucket/o?versions=true")
    bucket.configure(log=[])


def test_local_work_imports_no_cloud_client():
    code = (
        "import sys, corpusops.runner.build, corpusops.storage.ranges;"
        "sys.exit(any(m.startswith(('google.cloud.', 'fsspec', 'aiohttp')) for m in sys.modules))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def _read_own(name):
    return all(
        storage.read_range(f"gs://bucket/{name}", 0, 99)[1] == name.encode() * 99 for _ in "x" * 20
    )


def test_forked_processes_use_connections_of_their_own(bucket):
    for name in "abc":
        bucket.put(name, name.encode() * 99)
    assert _read_own("a")
    bucket.configure(connections=0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        theirs = pool.map_async(_read_own, "bc")
        assert _read_own("a")
        assert theirs.get(60) == [True, True]
    assert bucket.get("connections") >= 1
    assert b"google" not in pickle.dumps((storage, Store(A)))


def test_connections_are_kept_for_every_request_in_flight(bucket):
    bucket.put("a", b"x")
    bucket.configure(latency=0.1)
    each(storage, storage.stat, [A] * 32)
    each(storage, storage.stat, [A] * 32)
    each(storage, storage.stat, [A] * 32)
    assert bucket.get("connections") <= 32


@pytest.mark.parametrize("fault", ["503", "429", "cut", "lost", "flip"])
@pytest.mark.parametrize("kind", ["upload", "chunk"])
def test_an_upload_survives_a_fault(bucket, monkeypatch, kind, fault):
    monkeypatch.setattr(gcs, "CHUNK_BYTES", 5 * 2**20)
    data = DATA if kind == "chunk" else b"small"
    bucket.configure(script=[("chunk", None), (kind, fault)])
    storage.write(A, data)
    assert bucket.contents() == {"a": data}
    log = bucket.requests()
    assert [one["fault"] for one in log if one["fault"]] == [fault]
    # A large upload whose bytes arrived damaged needs a second session.
    sessions = 2 if (kind, fault) == ("chunk", "flip") else 1
    assert sum(one["status"] == 200 for one in bucket.requests("upload")) == sessions
    assert all("ifGenerationMatch" in one["query"] for one in bucket.requests("upload"))


def test_a_flipped_upload_would_be_stored_but_for_its_checksum(bucket):
    bucket.configure(script=[("upload", "flip")], checksums=False)
    storage.write(A, b"small")
    assert bucket.contents() == {"a": b"smalm"}


def test_an_upload_that_fails_midway_leaves_no_object(bucket, monkeypatch, impatient):
    monkeypatch.setattr(gcs, "CHUNK_BYTES", 5 * 2**20)
    bucket.configure(script=[("chunk", None), *[("chunk", "503")] * 99])
    with pytest.raises(TransientError, match="503") as raised:
        storage.write(A, DATA)
    assert "upload_id" not in str(raised.value)
    assert bucket.names() == []


def sent(bucket):
    return sum(one["received"] for one in bucket.requests("chunk"))


def test_an_upload_goes_on_from_where_it_failed(bucket, monkeypatch):
    monkeypatch.setattr(gcs, "CHUNK_BYTES", 2**20)
    bucket.configure(script=[*[("chunk", None)] * 8, ("chunk", "503")])
    storage.write(A, DATA)
    assert bucket.contents() == {"a": DATA}
    assert (len(bucket.requests("upload")), sent(bucket)) == (1, len(DATA) + 2**20)


def test_an_upload_sends_again_what_the_service_did_not_keep(bucket):
    bucket.configure(script=[("chunk", "part")])
    storage.write(A, DATA)
    assert (bucket.contents(), bucket.get("script")) == ({"a": DATA}, [])


def test_an_upload_of_which_nothing_is_kept_is_given_up(bucket, impatient):
    bucket.configure(chunk_kept=0)
    with pytest.raises(TransientError, match="308"):
        storage.write(A, DATA)
    assert bucket.names() == []


@pytest.mark.parametrize("fault", ["503", "cut", "lost", "wait"])
def test_only_the_chunk_that_failed_is_sent_again(bucket, monkeypatch, clock, fault):
    monkeypatch.setattr(gcs, "CHUNK_BYTES", 2**20)
    bucket.configure(script=[*[("chunk", None)] * 7, ("chunk", fault)])
    storage.write(A, DATA)
    assert (bucket.contents(), len(bucket.requests("upload"))) == ({"a": DATA}, 1)
    assert sent(bucket) <= len(DATA) + 2**20


def test_an_upload_whose_session_lapsed_starts_afresh(bucket, monkeypatch):
    monkeypatch.setattr(gcs, "CHUNK_BYTES", 2**22)
    bucket.configure(script=[("chunk", None), ("chunk", "lapse")])
    storage.write(A, DATA)
    assert (bucket.contents(), len(bucket.requests("upload"))) == ({"a": DATA}, 2)


def test_an_upload_that_always_arrives_damaged_is_given_up(bucket, monkeypatch, impatient):
    monkeypatch.setattr(gcs, "CHUNK_BYTES", 2**22)
    bucket.configure(fault_rate=1, faults=["flip"])
    with pytest.raises(TransientError, match="CRC32C"):
        storage.write(A, DATA)
    assert bucket.names() == []


def test_a_slow_upload_still_has_its_retries(bucket, monkeypatch, clock):
    send = requests.Session.send

    def slowly(self, request, **options):
        clock.sleep(200 if request.method == "PUT" else 0)
        return send(self, request, **options)

    monkeypatch.setattr(requests.Session, "send", slowly)
    monkeypatch.setattr(gcs, "CHUNK_BYTES", 2**22)
    bucket.configure(script=[("chunk", one) for one in ("503", None) * 3])
    storage.write(A, DATA)
    assert (bucket.contents(), bucket.get("script")) == ({"a": DATA}, [])


@pytest.mark.parametrize("kind", ["stat", "download", "upload"])
def test_a_wait_that_the_service_asks_for_is_kept(bucket, clock, kind):
    if kind != "upload":
        bucket.put("a", b"x")
    bucket.configure(script=[(kind, "wait")])
    ACTIONS[kind](A)
    assert 150 <= clock.slept < 151
    assert len(bucket.requests()) == 2


def test_an_object_with_no_size_is_empty(bucket):
    bucket.put("a", b"", sized=False)
    assert [storage.stat(A)] == list(storage.list(bucket.url))
    with storage.open(storage.stat(A)) as file:
        assert (storage.stat(A).size, file.read()) == (0, b"")


def test_an_update_whose_reply_is_lost_is_applied_once(bucket):
    bucket.put("a", b"x")
    bucket.configure(script=[("upload", "lost")])
    storage.update(A, lambda stored: stored + b"y")
    assert bucket.contents() == {"a": b"xy"}


def test_quick_writes_to_one_name_wait_their_turn(bucket):
    bucket.configure(write_gap=0.2)
    for data in (b"1", b"2", b"3"):
        storage.write(A, data)
    assert bucket.contents() == {"a": b"3"}


@pytest.mark.parametrize("fault", ["503", "429", "cut", "lost"])
def test_reads_and_listings_survive_a_fault(bucket, fault):
    for name in "abcde":
        bucket.put(name, b"0123456789")
    bucket.configure(page_size=2, script=[("list", None), ("list", fault), ("stat", fault)])
    assert [one.location[-1] for one in storage.list(bucket.url)] == list("abcde")
    assert storage.stat(A).size == 10
    bucket.configure(script=[("download", one) for one in (fault, None, fault, "flip")])
    assert storage.read_range(A, 2, 8)[1] == b"234567"
    assert storage.read(A) == b"0123456789"
    assert bucket.get("script") == []


def test_a_stream_read_to_its_end_notices_a_flipped_bit(bucket):
    bucket.put("a", DATA)
    bucket.configure(script=[("download", None), ("download", "flip")])
    with pytest.raises(CorruptReadError, match=A), storage.open(storage.stat(A)) as file:
        while file.read(2**18):
            pass


def test_an_object_replaced_in_mid_read_is_an_input_error(bucket):
    bucket.put("a", DATA)
    with storage.open(storage.stat(A)) as file:
        file.read(10)
        bucket.put("a", DATA[::-1])
        with pytest.raises(InputError, match="changed"):
            file.read(2**21)


def test_a_look_at_the_head_or_foot_costs_one_small_request(bucket):
    bucket.put("b", DATA)
    with storage.open(storage.stat("gs://bucket/b")) as file:
        assert file.read(2**18) == DATA[: 2**18]
        file.seek(-(2**16), 2)
        assert file.read() == DATA[-(2**16) :]
    # Not by all downloads: an earlier test's stream may still have had one on its way.
    sizes = [one["bytes"] for one in bucket.requests("download") if one["name"] == "b"]
    assert sizes == [2**20, 2**16]


def test_a_stream_runs_ahead_by_a_bounded_amount_and_fetches_each_byte_once(bucket, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 2**18)
    bucket.put("a", DATA)
    with storage.open(storage.stat(A)) as file:
        head = file.read(2**21)
        lead, deadline = stream.BLOCKS_AHEAD * 2**18, time.monotonic() + 60
        while fetched(bucket) < len(head) + lead and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.1)
        assert fetched(bucket) == len(head) + lead
        assert head + file.read() == DATA
    assert fetched(bucket) == len(DATA)


def test_gzip_encoded_objects_read_as_their_names_promise(bucket):
    content = DATA[: 2**21]
    packed = gzip.compress(content, 1)
    for name, data in {"a": packed, "a.gz": packed, "cut": packed[:-9]}.items():
        bucket.put(name, data, contentEncoding="gzip")
    entries = {one.location: one for one in storage.list(bucket.url)}
    for location, expected in {A: content, f"{A}.gz": packed}.items():
        with storage.open(entries[location]) as file:
            assert file.read() == storage.read(location) == expected
            assert file.tell() == len(expected)
            file.seek(-5, 2)
            assert file.read() == expected[-5:]
    assert storage.read_range(f"{A}.gz", 5, 9)[1] == packed[5:9]
    with pytest.raises(StorageError, match="Content-Encoding"):
        storage.read_range(A, 5, 9)
    with pytest.raises(InputError, match="gzip"), storage.open(entries["gs://bucket/cut"]) as file:
        file.read()
    bucket.configure(script=[("download", "flip")])
    with pytest.raises(CorruptReadError), storage.open(entries[A]) as file:
        file.read()


def test_folder_placeholders_are_no_files(bucket):
    for name in ("in/", "in/sub/", "in/sub_$folder$", "in/sub/real"):
        bucket.put(name, b"")
    bucket.put("in", b"", contentType="application/x-directory")
    assert [one.location for one in storage.list(bucket.url)] == ["gs://bucket/in/sub/real"]
    assert storage.stat("gs://bucket/in") is storage.stat(bucket.url) is None
    storage.delete_folder("gs://bucket/in")
    assert bucket.names() == ["in"]


ACTIONS = {
    "stat": storage.stat,
    "download": storage.read,
    "list": lambda location: list(storage.list(location)),
    "upload": lambda location: storage.write(location, b"x"),
    "delete": storage.delete,
}


@pytest.mark.parametrize("kind", ACTIONS)
def test_refusals_name_their_cause_and_outages_are_transient(bucket, impatient, kind):
    with pytest.raises(StorageError, match=r"gs://other/a.*no bucket other"):
        ACTIONS[kind]("gs://other/a")
    bucket.configure(denied=[kind], log=[])
    with pytest.raises(StorageError, match=rf"{A}: 403 .* Grant this account a role"):
        ACTIONS[kind](A)
    assert len(bucket.requests()) == 1
    for fault in ("503", "lost"):
        bucket.configure(fault_rate=1, faults=[fault])
        with pytest.raises(TransientError, match=A):
            ACTIONS[kind](A)


@pytest.mark.parametrize("denied", [[], ["list"]])
def test_a_missing_object_is_told_from_a_missing_bucket_once(bucket, monkeypatch, denied):
    monkeypatch.setattr(gcs_client, "_known_buckets", set())
    bucket.configure(denied=denied)
    assert storage.stat(A) is storage.read(A) is None
    assert [one["kind"] for one in bucket.requests()] == ["stat", "list", "download"]
