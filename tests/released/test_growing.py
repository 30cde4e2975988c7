"""What a later release may store must open here, or be refused by name."""

import json

import msgspec
import pytest

import corpusops
from corpusops.errors import DatasetError
from corpusops.formats.version import version_of
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.history import versions
from corpusops.housekeeping.verify import verify
from corpusops.store.store import Store
from tests.helpers import tokens_of


def store_as_a_later_release(out, version, change):
    """Store a version again with a changed manifest, under the name that this gives it."""
    manifest = json.loads((out / f"versions/{version}/manifest.json").read_text())
    change(manifest)
    manifest["version"] = name = version_of(msgspec.json.encode(manifest))
    folder = (out / f"versions/{version}").rename(out / f"versions/{name}")
    (folder / "manifest.json").write_bytes(msgspec.json.encode(manifest))
    for record in out.glob(f"publications/{version}*"):
        record.rename(record.with_name(record.name.replace(version, name)))
    (out / "latest.json").write_text((out / "latest.json").read_text().replace(version, name))
    return name


def test_a_manifest_with_unknown_fields_verifies_under_its_name(project):
    def grow(manifest):
        manifest["notes"] = {"any": [1.5, "thing"]}
        manifest["counts"]["later"] = manifest["tokenizer"]["later"] = 3

    out, version = project.parent / "out", corpusops.build(project, 1).version
    tokens = tokens_of(corpusops.load(out))
    name = store_as_a_later_release(out, version, grow)
    assert name != version
    assert verify(Store(str(out)), name).ok
    assert tokens_of(corpusops.load(out)) == tokens
    path = out / f"versions/{name}/manifest.json"
    path.write_text(path.read_text().replace("thing", "thong"))
    assert not verify(Store(str(out)), name).ok


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"format": 2, "features": ["holograms"]}, "needs holograms"), ({"format": 9}, "format 9")],
)
def test_an_unknown_feature_or_format_is_refused(project, fields, message):
    out, version = project.parent / "out", corpusops.build(project, 1).version
    store_as_a_later_release(out, version, lambda manifest: manifest.update(fields))
    with pytest.raises(DatasetError, match=f"{message}.*Upgrade corpusops"):
        corpusops.load(out)
    with pytest.raises(DatasetError, match="Upgrade corpusops"):
        collect(Store(str(out)), 0, delete=True)


def test_a_publication_whose_recipe_has_unknown_keys_is_still_listed(project):
    out, version = project.parent / "out", corpusops.build(project, 1).version
    publication = json.loads((path := out / f"publications/{version}.json").read_text())
    publication["recipe"]["later"] = publication["recipe"]["sources"]["web"]["later"] = {"a": 1}
    path.write_text(json.dumps(publication))
    assert [one.version for one in versions(Store(str(out)))] == [version]
    assert collect(Store(str(out)), 0, delete=True).kept == [version]
    assert verify(Store(str(out)), version).ok
