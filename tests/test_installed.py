"""corpusops as users install it: in new environments, away from the checkout.

INSTALL_PYTHON names another interpreter, and INSTALL_FROM=git installs the last commit by its URL
where the default is a wheel of the working tree. Another interpreter gets the newest libraries, as
the pinned ones may have no wheels for it.
"""

import ast
import base64
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

import corpusops
from corpusops.errors import RecipeError
from corpusops.tokenizer.library import load_library
from tests.airflow.visiting import Visitor
from tests.helpers import GPT2, ROOT, make_records, tokens_of, write_recipe, write_shard

pytestmark = [pytest.mark.ci, pytest.mark.xdist_group("installed")]

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
UV = [sys.executable, "-m", "uv"]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if os.environ.get("INSTALL_FROM") == "git":
        return f"git+{ROOT.as_uri()}"
    folder = tmp_path_factory.mktemp("wheel")
    run(*UV, "build", "--wheel", "--out-dir", folder, cwd=ROOT)
    return next(folder.glob("*.whl")).as_uri()


def install(folder, *requirements):
    if not (folder / "env").exists():
        python = os.environ.get("INSTALL_PYTHON", sys.executable)
        run(*UV, "venv", "--python", python, "env", cwd=folder)
    run(*UV, "pip", "install", "--python", "env/bin/python", *requirements, cwd=folder)
    return folder / "env/bin"


def test_a_plain_install_builds_and_the_extra_adds_airflow_and_the_tab(package, tmp_path):
    pinned = () if "INSTALL_PYTHON" in os.environ else ("-c", ROOT / "constraints.txt")
    program = install(tmp_path, *pinned, f"corpusops @ {package}") / "corpusops"
    assert run(program, "--version", cwd=tmp_path).split() == ["corpusops", VERSION]
    recipe = json.loads(run(program, "init", "project", "--json", cwd=tmp_path))["recipe"]
    built = json.loads(run(program, "build", recipe, "--json", cwd=tmp_path))
    assert run(program, "find", recipe, "return self", "--ids", "--limit", "1", cwd=tmp_path)
    refused = subprocess.run([program, "airflow", "run", recipe], cwd=tmp_path, capture_output=True)
    assert b"needs Airflow" in refused.stderr

    install(tmp_path, *pinned, f"corpusops[airflow,curate] @ {package}")
    command = [program, "airflow", "up", "project", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = iter(server.stdout.readline, "}\n")
            login = json.loads("".join(line or pytest.fail("up ended") for line in lines) + "}")
            again = run(program, "airflow", "run", recipe, "--redo", "--json", cwd=tmp_path)
            visitor = Visitor(login["url"], login["user"], login["password"])
            page = visitor.http.get("/corpusops/corpus_demo/", follow_redirects=True)
        finally:
            server.terminate()
    assert json.loads(again)["version"] == built["version"]
    assert json.loads(again)["segments_built"] == built["segments_built"]
    assert f"{built['splits']['train']['num_tokens']:,}" in page.text


@pytest.fixture(scope="module")
def beside_transformers(tmp_path_factory):
    """Installs into an environment that had transformers first, and returns its programs."""
    folder = tmp_path_factory.mktemp("transformers")
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    theirs = (ROOT / "benchmarks/peers/transformers.txt").read_text().splitlines()
    pins = [pin for pin in pins if not pin.startswith("tokenizers==")]
    pins += [pin for pin in theirs if pin.startswith("transformers==")]
    (folder / "pins.txt").write_text("\n".join(pins))

    def add(*requirements):
        programs = install(folder, "-c", "pins.txt", *requirements)
        run(*UV, "pip", "check", "--python", programs / "python", cwd=folder)
        return programs

    add("transformers")
    return add


def test_beside_transformers_a_plain_install_and_the_extra_build_the_same_version(
    package, beside_transformers, tmp_path
):
    programs = beside_transformers(f"corpusops @ {package}")
    program = programs / "corpusops"
    (tmp_path / "dags/recipes").mkdir(parents=True)
    write_shard(tmp_path / "dags/recipes/in/a.jsonl.zst", make_records(500))
    here, there = (
        write_recipe(tmp_path / "dags/recipes", tokenizer=GPT2, output=f"../../{name}", file=file)
        for name, file in (("here", "here.txt"), ("there", "recipe.yaml"))
    )
    version = corpusops.build(here).version
    built = subprocess.run([program, "build", there, "--json"], capture_output=True, text=True)
    assert "is slow" not in built.stderr and json.loads(built.stdout)["version"] == version

    beside_transformers(f"corpusops[airflow] @ {package}")
    again = json.loads(run(program, "airflow", "run", there, "--redo", "--json", cwd=tmp_path))
    assert (again["version"], again["segments_built"]) == (version, 1)
    code = f"""
import corpusops, tokenizers, transformers
data = corpusops.load("there")
ids = next(iter(corpusops.Loader(data["train"], batch_size=4, shuffle=False)))["input_ids"]
theirs = transformers.AutoTokenizer.from_pretrained("{GPT2}")
print(ascii([tokenizers.__version__[0], ids.shape, data.decode(ids[0]), theirs.decode(ids[0])]))
"""
    data = corpusops.load(tmp_path / "here")
    seen = ast.literal_eval(run(programs / "python", "-c", code, cwd=tmp_path))
    assert seen == ["0", (4, 64), *[data.decode(data["train"][0])] * 2]


def test_beside_transformers_a_slow_tokenizer_is_said_to_be_once(
    package, beside_transformers, project
):
    program = beside_transformers(f"corpusops @ {package}") / "corpusops"
    command = [program, "build", project, "--workers", "2", "--json"]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.stderr.count("The tokenizer chars.json is slow here") == 1
    assert json.loads(built.stdout)["version"] == corpusops.build(project, redo=True).version


TEXT = "Hello there, it's a caf\u00e9."


def sentencepiece_model(folder):
    import sentencepiece

    path = shutil.copy(hf_hub_download("google-t5/t5-small", "spiece.model"), folder)
    return sentencepiece.SentencePieceProcessor(model_file=path).encode(TEXT)


def gpt2_ids():
    content = Path(hf_hub_download(GPT2, "tokenizer.json")).read_bytes()
    return load_library(content).encode([TEXT])[0].tolist()


def vocab_and_merges(folder):
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(hf_hub_download(GPT2, name), folder)
    return gpt2_ids()


def tiktoken_file(folder):
    import gigatoken

    vocab = gigatoken.Tokenizer(hf_hub_download(GPT2, "tokenizer.json")).vocab
    lines = (b"%b %d\n" % (base64.b64encode(vocab[rank]), rank) for rank in range(50256))
    (folder / "tokenizer.model").write_bytes(b"".join(lines))
    return gpt2_ids()


@pytest.mark.parametrize("write", [sentencepiece_model, vocab_and_merges, tiktoken_file])
def test_the_command_in_a_refusal_converts_the_tokenizer(beside_transformers, tmp_path, write):
    (tmp_path / "it's mine").mkdir()
    ids = write(tmp_path / "it's mine")
    write_shard(tmp_path / "in/a.jsonl", [{"text": TEXT}])
    with pytest.raises(RecipeError) as refusal:
        corpusops.build(write_recipe(tmp_path, tokenizer="it's mine"))
    _, installing, converting, _ = str(refusal.value).split("\n")
    programs = beside_transformers(*shlex.split(installing)[2:])
    run("env", f"PATH={programs}:{os.environ['PATH']}", "sh", "-c", converting, cwd=tmp_path)
    corpusops.build(write_recipe(tmp_path, tokenizer="converted"))
    assert tokens_of(corpusops.load(tmp_path / "out"))[:-1] == ids
