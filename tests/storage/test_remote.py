"""s3://, hf:// and https://, each through its real client."""

import datetime
import ipaddress
import json
import os
import random
import ssl
import traceback
from email.utils import formatdate
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusops
from corpusops.errors import InputError, StorageError, TransientError, UsageError
from corpusops.storage import prefetching, stream
from corpusops.storage.base import Entry
from corpusops.storage.locations import storage_for
from tests.helpers import make_records, run_cli, write_recipe, write_shard, write_tokenizer
from tests.storage.sites import HubSite, S3Site, WebSite, only
from tests.storage.web_server import serving

DATA = random.Random(0).randbytes(5 * 2**20 + 7)


def test_files_are_read_whole_in_part_and_out_of_order(site):
    site.files = {"in/a é.bin": DATA, "in/empty": b""}
    storage, location = storage_for(site.url), f"{site.url}/in/a é.bin"
    with storage.open(storage.stat(location)) as file:
        file.seek(-9, 2)
        assert file.read() == DATA[-9:]
        file.seek(0)
        assert file.read() == DATA
    assert storage.read_range(location, 5, 50)[1] == DATA[5:50]
    assert storage.read(f"{site.url}/in/empty") == b""
    for absent in ("in", "in/b", "no/such", "in/*.bin"):
        assert storage.stat(f"{site.url}/{absent}") is None


@only("s3", "hf")
def test_listing_is_whole_fresh_and_no_deeper_than_asked(site):
    names = ["in/a", "in/b", "in/c", "in/d/e", "in/d/f/g"]
    site.files = dict.fromkeys([*names, "inner/h"], b"x")
    site.files |= {"in/": b"", "in/d/": b""} if isinstance(site, S3Site) else {}
    storage = storage_for(site.url)

    def listed(folder, depth=None):
        return sorted(one.location[len(site.url) + 1 :] for one in storage.list(folder, depth))

    folder = f"{site.url}/in"
    assert listed(folder, 1) == [*names[:3], "in/d/"]
    assert listed(folder, 2) == [*names[:4], "in/d/f/"]
    assert listed(folder) == names
    for empty in (f"{folder}/a", f"{site.url}/none"):
        assert listed(empty) == listed(empty, 1) == []
    assert storage.stat(f"{folder}/a") in storage.list(folder)
    site.files["in/z"] = b"new"
    assert listed(site.url) == [*names, "in/z", "inner/h"]
    assert all("dummy" in login for _, login in site.log)


def test_a_changed_file_is_never_read_as_the_listed_one(site):
    site.files = {"a": b"before", "b": b"same"}
    storage = storage_for(site.url)
    a, b = (storage.stat(f"{site.url}/{name}") for name in "ab")
    site.files["a"] = b"BEFORE"
    assert storage.stat(a.location).identity != a.identity
    assert storage.stat(b.location).identity == b.identity
    with storage.open(a) as file:
        if isinstance(site, HubSite):
            assert file.read() == b"before"
        else:
            with pytest.raises(InputError, match="changed"):
                file.read()


@pytest.mark.parametrize("fault", [503, 520, 524, "cut"])
def test_a_fault_is_ridden_out(site, fault):
    site.files = {"a": DATA}
    storage = storage_for(site.url)
    entry = storage.stat(f"{site.url}/a")
    site.script = [fault, fault]
    with storage.open(entry) as file:
        assert file.read() == DATA
    assert site.script == []


@only("rangeless")
def test_a_server_that_ignores_ranges_is_asked_once(site):
    site.files = {"a": DATA}
    assert storage_for(site.url).read(f"{site.url}/a") == DATA
    assert len(site.log) == 2


def test_a_refusal_is_no_missing_file(site):
    site.denied = True
    with pytest.raises(StorageError, match=r"403.*(netrc|AWS credentials|HF_TOKEN)"):
        storage_for(site.url).stat(f"{site.url}/a")


@pytest.mark.parametrize(
    ("site", "location", "message"),
    [
        ("s3", "s3://other/in", "no such bucket"),
        ("hf", "hf://owner/name/in", "no such repository.*hf://datasets/"),
        ("hf", "hf://datasets/owner/name@old/in", "no such revision"),
        ("hf", "hf://datasets/owner", "hf://datasets/owner/name/path"),
    ],
    indirect=["site"],
)
def test_a_wrong_place_is_named(site, location, message):
    for depth in (1, None):
        with pytest.raises((StorageError, UsageError), match=message):
            list(storage_for(location).list(location, depth))


@only("web")
def test_a_signed_redirect_is_followed_and_never_quoted(site, impatient):
    site.files = {"a": b"content"}
    storage, location = storage_for(site.url), f"{site.url}/moved/a"
    assert storage.read(location) == b"content"
    site.script = [503] * 20
    with pytest.raises(TransientError) as raised:
        storage.read(location)
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


@only("web")
def test_a_redirect_is_followed_once_and_again_when_its_address_lapses(site):
    site.files = {"a": DATA}
    storage = storage_for(site.url)
    with storage.open(storage.stat(f"{site.url}/moved/a")) as file:
        site.log.clear()
        for at, site.epoch in ((2**22, 0), (0, 0), (2**21, 1), (2**20, 1)):
            file.seek(at)
            assert file.read(9) == DATA[at : at + 9]
    assert sum(path.startswith("/moved") for path, _ in site.log) == 2


def xml(code, message):
    fields = f"<Code>{code}</Code><Message>{message}</Message><Signature>SECRET</Signature>"
    return f"<Error>{fields}</Error>".encode()


@pytest.mark.parametrize(
    ("site", "body", "message"),
    [
        ("s3", xml("InvalidObjectState", "Cold."), r"InvalidObjectState: Cold\)\. .* Restore it"),
        ("s3", xml("AccessDenied", "No."), r"AccessDenied: No\)\. .*AWS credentials"),
        ("web", xml("InvalidObjectState", "Cold."), r"403 \(InvalidObjectState: Cold\)"),
        ("web", b'{"error": {"message": "Over quota"}}', r"403 \(Over quota\)"),
        ("web", b"<html><title>Blocked</title><p>SECRET", r"403 \(Blocked\)"),
        ("web", b"No\n\x1b[2J /a?Signature=SECRET", r"403 \(No \\x1b\[2J /a\)"),
        ("hf", xml("AccessDenied", "Expired."), r"403 \(AccessDenied: Expired\)"),
    ],
    indirect=["site"],
)
def test_a_refusal_shows_the_services_own_reason(site, body, message):
    site.files = {"a": b"content"}
    storage = storage_for(site.url)
    entry = storage.stat(f"{site.url}/a")
    site.script = [(403, {}, body)] * 2
    with pytest.raises(StorageError, match=message) as raised, storage.open(entry) as file:
        file.read()
    assert "SECRET" not in str(raised.value)
    assert "Restore" not in message or "credentials" not in str(raised.value)


@pytest.mark.parametrize("form", ["seconds", "date", "quota"])
@only("web", "s3", "hf")
def test_a_wait_that_the_server_asks_for_is_kept(site, clock, caplog, form):
    headers = {
        "seconds": {"Retry-After": 150},
        "date": {"Retry-After": formatdate(clock.now + 151, usegmt=True)},
        "quota": {"RateLimit": '"day";r=9;t=5000, "api";r=0;t=149'},
    }
    site.files, site.script = {"a": b"content"}, [(429, headers[form], b"")]
    assert storage_for(site.url).read(f"{site.url}/a") == b"content"
    assert 150 <= clock.slept < 152
    assert "It asks for a wait of 15" in caplog.text


@pytest.mark.parametrize(("wait", "least", "most"), [(10, 120, 170), (300, 900, 960), (3600, 0, 0)])
@only("web")
def test_waiting_has_an_end(site, clock, wait, least, most):
    site.files, site.script = {"a": b"content"}, [(429, {"Retry-After": wait}, b"")] * 99
    with pytest.raises(TransientError, match=f"a wait of {wait:,} s"):
        storage_for(site.url).read(f"{site.url}/a")
    assert least <= clock.slept <= most


@settings(derandomize=True, max_examples=100, deadline=None)
@given(*[st.lists(st.tuples(st.integers(0, 400), st.integers(0, 200)), max_size=12)] * 2)
def test_a_stream_gives_the_right_bytes_whatever_it_was_told_to_expect(spans, reads):
    data = DATA[:500]
    with (
        patch.object(stream, "BLOCK_BYTES", 7),
        patch.object(prefetching, "_GAP_BYTES", 3),
        stream.RangedStream(Entry("a", len(data), ""), lambda a, b: data[a:b]) as file,
    ):
        stream.expect(file, [(start, start + size) for start, size in spans])
        for start, size in reads:
            file.seek(start)
            assert file.read(size) == data[start : start + size]


def test_columns_that_are_read_in_turns_are_fetched_once_and_nothing_else_is(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 2**16)
    starts, size, fetched = (2**18, 2**21, 2**22), 2**20, []

    def fetch(start, stop):
        fetched.append((start, stop))
        return DATA[start:stop]

    with stream.RangedStream(Entry("a", len(DATA), ""), fetch) as file:
        stream.expect(file, [(start, start + size) for start in starts])
        for at in (start + done for done in range(0, size, 2**14) for start in starts):
            file.seek(at)
            assert file.read(2**14) == DATA[at : at + 2**14]
    blocks = [(at, at + 2**16) for start in starts for at in range(start, start + size, 2**16)]
    assert sorted(fetched) == blocks


@only("web")
def test_a_file_with_no_identity_is_refused(site):
    site.files, site.validators = {"a": b"content"}, False
    with pytest.raises(InputError, match="ETag or Last-Modified"):
        storage_for(site.url).stat(f"{site.url}/a")


@only("web", "hf")
def test_it_is_no_output(site, tmp_path):
    write_shard(tmp_path / "in/a.jsonl", make_records(3))
    with pytest.raises(UsageError, match=r"only reads from .* gs://"):
        corpusops.build(write_recipe(tmp_path, output=f"{site.url}/out"))


def publish_sources(site, folder):
    """Returns the recipes that read the same files from disk and from the site."""
    write_shard(folder / "in/a.jsonl.zst", make_records(60, 0))
    write_shard(folder / "in/b.jsonl", make_records(60, 1))
    pq.write_table(pa.Table.from_pylist(make_records(60, 2)), folder / "in/c.parquet", 20)
    (folder / "words").mkdir()
    write_tokenizer(folder / "words/tokenizer.json")
    site.files = {str(one.relative_to(folder)): one.read_bytes() for one in folder.glob("*/*")}
    names = [name for name in site.files if name.startswith("in/")]
    files = [f"{site.url}/{name}" for name in names] if isinstance(site, WebSite) else None
    far = {"sources": {"web": {"files": files or f"{site.url}/in"}}, "output": "far"}
    return (
        write_recipe(folder, tokenizer="words", segment_bytes=4096),
        write_recipe(folder, "far.yaml", tokenizer=f"{site.url}/words", segment_bytes=4096, **far),
    )


def test_forked_workers_build_the_local_version(site, tmp_path):
    near, far = publish_sources(site, tmp_path)
    assert corpusops.build(far, workers=2).version == corpusops.build(near, workers=1).version
    site.files["unrelated"] = b"x"
    assert corpusops.build(far, workers=2).segments_built == 0


def write_certificate(path):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(host, False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


@pytest.mark.ci
def test_https_is_read_only_from_a_trusted_server(tmp_path):
    site, tls = WebSite(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate := write_certificate(tmp_path / "server.pem"))
    with serving(site, tls) as site.url:
        near, far = publish_sources(site, tmp_path)
        with pytest.raises(StorageError, match="certificate"):
            corpusops.build(far)
        trusting = os.environ | {"SSL_CERT_FILE": str(certificate)}
        result = run_cli("build", far, "--json", "--workers", 2, env=trusting)
    assert result.returncode == 0, result.stderr
    assert "Unclosed" not in result.stderr
    assert json.loads(result.stdout)["version"] == corpusops.build(near, workers=1).version
