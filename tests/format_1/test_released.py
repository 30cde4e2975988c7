"""What the first release stored must open, verify, read alike and be reused, for good."""

import json
import zipfile

import pytest
import tokenizers

import corpusops
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.history import versions
from corpusops.housekeeping.verify import verify
from corpusops.runner.repair import repair
from corpusops.store.store import Store
from tests.format_1 import cases
from tests.helpers import write_recipe
from tests.storage.bucket import bucket_fixture  # noqa: F401

EXPECTED = json.loads(cases.EXPECTED.read_text())
VERSIONS = {name: one.split("@") for name, one in EXPECTED["versions"].items()}


@pytest.fixture
def copy(tmp_path):
    """The outputs, moved to a local disk."""
    with zipfile.ZipFile(cases.ARCHIVE) as archive:
        archive.extractall(tmp_path)
    return tmp_path


@pytest.fixture
def original(bucket, monkeypatch):
    """The inputs, outputs and exports where they were built."""
    monkeypatch.setattr(tokenizers, "__version__", EXPECTED["tokenizers"])
    with zipfile.ZipFile(cases.ARCHIVE) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    cases.put_inputs(bucket, {name: files.pop(name) for name in list(files) if name[:3] == "in/"})
    for name, data in files.items():
        bucket.put(name, data)
    return bucket


def test_every_version_verifies_and_reads_alike_after_gc(copy):
    for output in ("modes", "daily"):
        assert collect(Store(str(copy / output)), 10, delete=True).dropped == []
    for name, (output, version) in VERSIONS.items():
        assert verify(Store(str(copy / output)), version).ok
        assert cases.as_read(f"{copy / output}@{version}") == EXPECTED["read"][name]


def test_latest_the_dates_and_the_trial_keep_their_meaning(copy):
    store = Store(str(copy / "daily"))
    first, second, trial = (VERSIONS[name][1] for name in (*cases.DAYS, "trial"))
    listed = [(i.version, i.latest, i.trial, list(map(str, i.dates))) for i in versions(store)]
    assert listed == [
        (trial, False, True, []),
        (second, True, False, [cases.DAYS[1]]),
        (first, False, False, [cases.DAYS[0]]),
    ]
    assert collect(store, 0, delete=True).dropped == [trial]
    assert cases.as_read(f"{store.root}@{cases.DAYS[0]}") == EXPECTED["read"][cases.DAYS[0]]
    assert cases.as_read(store.root) == EXPECTED["read"][cases.DAYS[1]]


def test_a_saved_cursor_goes_on_with_the_same_batches(copy):
    loader = cases.loader_of(corpusops.load(copy / EXPECTED["versions"]["none"]))
    loader.load_state_dict(EXPECTED["cursor"])
    assert cases.digest_of_batches(loader) == EXPECTED["after_cursor"]


def test_every_mode_is_rebuilt_to_its_version_with_nothing_tokenized(original, tmp_path):
    for mode in cases.MODES:
        result = corpusops.build(write_recipe(tmp_path, **cases.RECIPES[mode]), 1)
        assert (result.version, result.published) == (VERSIONS[mode][1], False)
        assert (result.segments_built, result.rejected, result.latest_moved) == (0, 2, True)


def test_the_days_are_rebuilt_after_gc_and_their_exports_stay(original, tmp_path):
    recipe, exports = write_recipe(tmp_path, **cases.RECIPES["daily"]), original.contents("exports")
    collect(Store(f"{cases.BUCKET}/daily"), 0, delete=True)
    original.configure(log=[])
    for day in cases.DAYS:
        result = corpusops.build(recipe, 1, date=day)
        assert (result.version, result.published) == (VERSIONS[day][1], False)
        assert (result.segments_built, len(result.exports)) == (0, 1)
    assert original.contents("exports") == exports
    assert not [one for one in original.requests("upload") if one["name"].startswith("exports")]


def test_a_lost_token_file_is_repaired_to_the_same_bytes(original):
    store, version = Store(f"{cases.BUCKET}/modes"), VERSIONS["eos"][1]
    before = original.contents("modes/data/")
    original.remove(original.names("modes/data/tokens/")[0])
    repair(store, verify(store, version), 1)
    assert original.contents("modes/data/").items() >= before.items()
