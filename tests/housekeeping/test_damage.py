"""Whatever is lost, a command ends right or with a clear error, and repair restores the version."""

import re
import shutil
from contextlib import suppress

import pytest

import corpusops
from corpusops.errors import DatasetError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.history import versions
from corpusops.housekeeping.verify import verify
from corpusops.recipe.loading import load_recipe
from corpusops.report.history import history_page
from corpusops.runner.repair import repair
from corpusops.store.catalog import data_files, read_manifest
from corpusops.store.store import Store
from tests.helpers import (
    edit_recipe,
    make_records,
    run_cli,
    stored,
    tokens_of,
    write_recipe,
    write_shard,
)
from tests.runner.days import SINCE, build, held, write_day

DAMAGES = {
    "delete": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
}


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "out"))


def kind_of(path):
    return re.sub(r"[0-9a-f]{8,}(-\d+)?|\d{4}-\d\d-\d\d", "*", str(path))


@pytest.mark.parametrize(
    "how", ["delete", *(pytest.param(how, marks=pytest.mark.ci) for how in ("empty", "cut"))]
)
def test_each_kind_of_file_is_damaged_in_turn(tmp_path, store, how):
    out, whole = tmp_path / "out", tmp_path / "whole"
    recipe = write_recipe(tmp_path, sources=SINCE, max_rejected=0.5, blocks={"mode": "eos"})
    write_day(tmp_path, 1, shards=1)
    write_shard(tmp_path / "in/2026-12-01/bad.jsonl", '{"text": "good"}\nbroken\n')
    version = build(recipe, 1).version
    tokens = tokens_of(corpusops.load(out))
    kinds = {kind_of(path.relative_to(out)): path for path in out.glob("**/[!.]*.*")}
    write_shard(tmp_path / "in/2026-12-02/null.jsonl", [{"text": None}])
    kinds["held"] = out / f"held/{held(recipe, 2).version}.json"
    assert len(kinds) >= 19
    shutil.copytree(out, whole)

    def is_right():
        assert verify(store, "latest").ok
        for name in ("latest", "2026-12-01"):
            data = corpusops.load(out, name)
            assert (data.version, tokens_of(data)) == (version, tokens)
        assert version in collect(store, 0).kept

    for path in kinds.values():
        for mend in ("build", "repair"):
            shutil.rmtree(out)
            shutil.copytree(whole, out)
            DAMAGES[how](path)
            with suppress(DatasetError):
                assert tokens_of(corpusops.load(out)) == tokens
            assert versions(store)
            if mend == "build":
                assert build(recipe, 1).version == version
            else:
                try:
                    collect(store, 0, delete=True)
                except DatasetError as error:
                    assert "--repair" in str(error)
                repair(store, verify(store, "latest"), 1)
            is_right()


def test_lost_tokens_are_made_again_though_their_checkpoints_are_there(project, store):
    first = build(project)
    for folder in ("data/tokens", "work/seals"):
        shutil.rmtree(project.parent / "out" / folder)
    assert build(project).segments_built == first.segments_built
    assert verify(store, "latest").ok


@pytest.mark.parametrize("kind", ["tokens", "documents", "index"])
@pytest.mark.parametrize("sealed", [True, False])
def test_what_verify_found_is_made_again_by_the_next_build(project, store, kind, sealed):
    first = build(edit_recipe(project, index_documents=50))
    path = min(project.parent.glob(f"out/data/{kind}/*"))
    path.write_bytes(b"\1" * path.stat().st_size)
    assert not verify(store, "latest").ok
    if not sealed:
        shutil.rmtree(project.parent / "out/work/seals")
    assert 0 <= build(project).segments_built < first.segments_built
    assert (project.parent / "out/work/damaged.json").read_text() == "[]"
    assert verify(store, "latest").ok


def test_a_new_version_never_holds_the_zeros_that_verify_found(project, store):
    build(project)
    path = min(project.parent.glob("out/data/tokens/*"))
    path.write_bytes(bytes(path.stat().st_size))
    assert run_cli("verify", project).returncode == 1
    write_shard(project.parent / "in/new.jsonl", [{"text": "new"}])
    assert build(project).published
    assert verify(store, "latest").ok


def test_a_manifest_with_a_changed_digit_is_refused_and_built_again(project):
    version = build(project).version
    path = project.parent / f"out/versions/{version}/manifest.json"
    path.write_text(path.read_text().replace('"block_size":64', '"block_size":32'))
    with pytest.raises(DatasetError, match=f"manifest.json does not match.*@{version} --repair"):
        corpusops.load(project)
    build(project)
    assert len(corpusops.load(project)["train"][0]) == 64


@pytest.mark.parametrize("by_recipe", [True, False])
def test_lost_publications_break_nothing_and_are_mended(project, store, by_recipe):
    old = build(project).version
    new = build(edit_recipe(project, blocks={"size": 8})).version
    shutil.rmtree(project.parent / "out/publications")
    assert [one.version for one in versions(store)] == [new, old]
    assert new in history_page(store)
    assert len(verify(store, old).damaged) == 2
    for version in (old, new):
        repair(store, verify(store, version), 1, given=load_recipe(project) if by_recipe else None)
        assert verify(store, version).ok
    assert collect(store, 2, delete=True).kept == [new, old]
    shutil.rmtree(project.parent / "out/data/tokens")
    if not by_recipe:
        with pytest.raises(DatasetError, match="Name its recipe"):
            repair(store, verify(store, new), 1)
    repair(store, verify(store, new), 1, given=None if by_recipe else load_recipe(project))
    assert verify(store, old).ok


@pytest.mark.parametrize("moved", ["project", "shards"])
def test_repair_finds_shards_that_were_moved(project, tmp_path_factory, moved):
    build(project)
    if moved == "project":
        folder = shutil.move(project.parent, tmp_path_factory.mktemp("new") / "x")
        dataset = folder / "out"
    else:
        folder = (project.parent / "in").rename(project.parent / "raw").parent
        dataset = edit_recipe(project, sources={"web": {"files": "raw"}})
    shutil.rmtree(folder / "out/data")
    done = run_cli("verify", dataset, "--repair", "--workers", 1)
    assert "is whole" in done.stdout, done.stderr


@pytest.mark.parametrize(
    "mend", ["repair", *(pytest.param(one, marks=pytest.mark.ci) for one in ("build", "moved"))]
)
def test_a_curated_version_survives_gc_and_each_of_its_files_is_made_again(
    tmp_path, tmp_path_factory, store, mend
):
    for seed in range(2):
        records = [one | {"score": at % 4} for at, one in enumerate(make_records(30, seed))]
        write_shard(tmp_path / f"in/{seed}.jsonl", records)
    write_shard(tmp_path / "gone.txt", "0-1\n")
    curate = {"exclude": {"files": "gone.txt"}, "mix": {"tokens": 3000, "shares": {"web": 1}}}
    recipe = write_recipe(
        tmp_path, sources={"web": {"files": "in", "where": "score > 0"}}, curate=curate
    )
    version = build(recipe).version
    collect(store, 0, drop_unpublished=True, delete=True)
    before = stored(tmp_path / "out/work/jobs")
    build(recipe)
    assert stored(tmp_path / "out/work/jobs") == before
    if mend == "moved":
        out = shutil.move(tmp_path, tmp_path_factory.mktemp("new") / "x") / "out"
        for folder in ("work", "data/columns", "data/verdicts", "data/lists"):
            shutil.rmtree(out / folder)
        repair(store := Store(str(out)), verify(store, version), 1)
        assert verify(store, version).ok
        return
    files = data_files(store, read_manifest(store, version))
    kinds = {file.path.split("/")[1]: file.path for file in files}
    assert {"columns", "verdicts", "curation"} < set(kinds)
    for path in kinds.values():
        file = tmp_path / "out" / path
        file.write_bytes(b"\1" * file.stat().st_size)
        verdict = verify(store, version)
        assert [one.path for one in verdict.damaged] == [path]
        repair(store, verdict, 1) if mend == "repair" else build(recipe)
        assert verify(store, version).ok
