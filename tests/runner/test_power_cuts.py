"""A power cut keeps only what was synced, so nothing may be named before what it needs is safe."""

import json
import os
from pathlib import Path

import pytest

import corpusops
from tests.helpers import edit_recipe, make_records, write_shard


class Disk:
    """Follows a build's syncs and renames, and knows which files would outlast a power cut."""

    def __init__(self, monkeypatch):
        self.synced, self.named, self.before_rename = set(), {}, lambda *_: None
        fsync, replace = os.fsync, os.replace

        def sync(descriptor):
            fsync(descriptor)
            path = Path(os.readlink(f"/proc/self/fd/{descriptor}"))
            if path.is_dir():
                self.named[path] = {one.name for one in path.iterdir()}
            else:
                self.synced.add((path, path.stat().st_size))

        def rename(source, target):
            source, target = Path(source), Path(target)
            self.before_rename(source, target)
            if self.is_synced(source):
                self.synced.add((target, source.stat().st_size))
            replace(source, target)

        monkeypatch.setattr(os, "fsync", sync)
        monkeypatch.setattr(os, "replace", rename)

    def is_synced(self, path):
        return (path, path.stat().st_size) in self.synced

    def at_risk(self, paths, root):
        """A file is safe once its content is synced, and so is each name on the way to it."""
        steps = {step for path in paths for step in (path, *path.parents) if root in step.parents}
        unnamed = [step for step in steps if step.name not in self.named.get(step.parent, ())]
        return unnamed + [path for path in paths if not self.is_synced(path)]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="Finds a descriptor's file in /proc")
def test_each_name_appears_only_after_all_that_it_stands_on_is_synced(project, monkeypatch):
    out, disk, checked = project.parent / "out", Disk(monkeypatch), []
    write_shard(project.parent / "in/bad.jsonl", '{"text": "good"}\nbroken\n')
    edit_recipe(project, max_rejected=0.1)

    def check(source, target):
        if target.name == "manifest.json":
            needed = [*target.parent.glob("**/[!.]*.json"), *out.glob("data/*/[!.]*")]
        elif target.name == "latest.json" or target.parent.name == "dates":
            needed = [out / f"versions/{json.loads(source.read_text())['version']}/manifest.json"]
        else:
            return
        assert disk.is_synced(source)
        assert disk.at_risk(needed, out) == []
        checked.append(target)

    disk.before_rename = check
    for day in (1, 2):
        write_shard(project.parent / f"in/{day}.jsonl", make_records(5, seed=10 + day))
        corpusops.build(project, workers=1, date=f"2026-12-0{day}")
        assert disk.at_risk(checked, out) == []
    assert len(checked) == 6
