import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import corpusops
from corpusops.words.kernel import Lexicon
from tests.dedup.test_words import BYTES
from tests.helpers import make_records, write_recipe, write_shard

PACKAGE = Path(corpusops.__file__).parent
ROLL = """
import numpy, corpusops.words.kernel as kernel
print(kernel.__file__, kernel.Words(numpy.arange(3, dtype="u8"), None).grams(1)[0])
"""


def test_the_tests_check_every_index():
    with pytest.raises(IndexError):
        Lexicon(BYTES)._words(np.zeros(1, np.uint8), np.array([0, 1]), np.ones(1, np.uint8))


def test_a_loop_uses_nothing_from_another_file_whose_change_numba_would_miss():
    loops = 0
    for file in PACKAGE.rglob("*.py"):
        if "@compiled" not in (source := file.read_text()):
            continue
        imported, uses, pending = set(), {}, []
        for node in ast.parse(source).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("corpusops"):
                imported |= {one.asname or one.name for one in node.names}
            elif isinstance(node, ast.Assign):
                uses |= dict.fromkeys(names_in(node.targets), names_in([node.value]))
            elif isinstance(node, ast.FunctionDef):
                uses[node.name] = names_in(node.body)
                pending += [node.name] * ("compiled" in names_in(node.decorator_list))
        loops += len(pending)
        while pending:
            name = pending.pop()
            assert name not in imported, file
            pending += uses.pop(name, [])
    assert loops


def names_in(nodes):
    return {one.id for node in nodes for one in ast.walk(node) if isinstance(one, ast.Name)}


@pytest.mark.parametrize(
    ("curate", "reading", "loaded"),
    [
        ({}, "data['train'][0]", "[]"),
        (
            {"exclude": {"files": "gone.txt"}, "mix": {"tokens": 2000, "shares": {"web": 1}}},
            "data.sql('from documents'); import corpusops.report.search",
            "['duckdb']",
        ),
    ],
)
def test_numba_and_duckdb_are_loaded_only_for_work_that_needs_them(
    tmp_path, curate, reading, loaded
):
    (tmp_path / "gone.txt").write_text("a\n")
    write_shard(tmp_path / "in/a.jsonl", make_records(60))
    recipe = write_recipe(tmp_path, sources={"web": {"files": "in"}}, curate=curate)
    code = f"""
import sys, corpusops
corpusops.build(sys.argv[1], 1)
data = corpusops.load(sys.argv[1])
data["train"].trace(0)
{reading}
print([name for name in ("duckdb", "numba") if name in sys.modules])
"""
    out = subprocess.check_output([sys.executable, "-c", code, recipe], text=True)
    assert out.splitlines()[-1] == loaded


@pytest.mark.ci
@pytest.mark.parametrize(
    ("read_only", "home", "cached_in"),
    [
        ([], "{}/home", {"site"}),
        (["site"], "{}/home", {"home"}),
        (["site", "home"], "{}/home", set()),
        (["site"], "relative", set()),
    ],
)
def test_loops_run_where_the_package_and_the_home_are_read_only(
    tmp_path, read_only, home, cached_in
):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "true"]).returncode:
        pytest.skip("This machine gives no mount namespace.")
    site = tmp_path / "site"
    shutil.copytree(PACKAGE, site / "corpusops", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "home").mkdir()
    mounts = "".join(f"mount --bind -o ro {one} {one} && " for one in read_only)
    command = [*own_mounts, "sh", "-c", mounts + '"$@"', "sh", sys.executable, "-c", ROLL]
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(site), "HOME": home.format(tmp_path)}
    out = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
    assert out == f"{site}/corpusops/words/kernel.py 0\n"
    assert {one.relative_to(tmp_path).parts[0] for one in tmp_path.rglob("*.nbc")} == cached_in
