import json

import pytest

import corpusops
from corpusops.errors import InputError
from corpusops.housekeeping.verify import verify
from corpusops.runner.repair import repair
from corpusops.store.store import Store
from tests.helpers import edit_recipe, make_records, run_cli, write_shard


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGES = {"flip": flip, "cut": lambda p: p.write_bytes(b"x"), "lose": lambda p: p.unlink()}


@pytest.mark.parametrize("how", DAMAGES)
def test_damage_to_any_file_is_named_and_repaired_to_the_same_bytes(project, how):
    write_shard(project.parent / "in/bad.jsonl", '{"text": "good"}\nbroken\n')
    edit_recipe(project, segment_bytes=10**6, max_rejected=0.1, blocks={"size": 64, "mode": "eos"})
    version, out = corpusops.build(project).version, project.parent / "out"
    store = Store(str(out))
    files = [*out.glob("data/*/*"), *out.glob("versions/**/*.json")]
    assert verify(store, version).files == len(files)
    for path in files:
        content = path.read_bytes()
        DAMAGES[how](path)
        verdict = verify(store, version)
        assert [one.path for one in verdict.damaged] == [str(path.relative_to(out))]
        repair(store, verdict, 1)
        assert path.read_bytes() == content


def first_tokens(project, version):
    shards = json.loads((project.parent / f"out/versions/{version}/shards.json").read_text())
    return project.parent / "out" / shards[0]["segments"][0]["tokens"]["path"]


def test_an_old_version_is_repaired_from_the_one_shard_that_it_needs(project):
    old = corpusops.build(project).version
    (project.parent / "in/s1.jsonl.gz").unlink()
    (project.parent / "in/s0.jsonl.zst").touch()
    latest = corpusops.build(edit_recipe(project, segment_bytes=10**6), accept=True).version
    flip(damaged := first_tokens(project, old))
    found = run_cli("verify", f"{project}@{old}")
    assert (found.returncode, "--repair" in found.stderr) == (1, True)
    assert found.stdout == f"{damaged} does not match its digest\n"
    assert json.loads(run_cli("verify", f"{project}@{old}", "--repair", "--json").stdout)["ok"]
    assert corpusops.load(project).version == latest


def test_a_repair_from_a_changed_or_missing_shard_is_refused(project):
    version, store = corpusops.build(project).version, Store(str(project.parent / "out"))
    flip(first_tokens(project, version))
    shard = write_shard(project.parent / "in/s0.jsonl.zst", make_records(60, seed=5))
    with pytest.raises(InputError, match=r"(?s)has changed.*s0\.jsonl\.zst"):
        repair(store, verify(store, version), 1)
    shard.unlink()
    with pytest.raises(InputError, match=r"s0\.jsonl\.zst, which is gone"):
        repair(store, verify(store, version), 1)
