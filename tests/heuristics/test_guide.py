"""docs/guides/recipes.md runs as it is written, on pages whose right verdicts are known."""

import random
import shlex
import string

import pytest

import corpusops
from tests.helpers import doc_code, run_cli, write_shard

PAGES = 600
FAULTS = {
    "short": lambda text: text[:150],
    "foreign": lambda text: text.replace(" the ", " der ").replace(" of ", " von "),
    "looping": lambda text: text + text.splitlines(keepends=True)[0] * 9,
    "unpunctuated": lambda text: text.replace(".", ""),
    "filler": lambda text: text + "Lorem ipsum dolor sit amet.",
    "blocked": lambda text: text,
}


def make_page(rng, subject):
    long_words = rng.random()

    def word():
        size = rng.randint(7, 9) if rng.random() < long_words else rng.randint(4, 5)
        return "".join(rng.choices(string.ascii_lowercase[12:19], k=size))

    lines = ([word() for _ in range(10)] for _ in range(8))
    return "".join(f"{one} the {two} of {' '.join(rest)}.\n" for one, two, *rest in lines) + subject


def make_pages():
    rng, subjects = random.Random(0), ["It is energy.\n", "It is a team.\n", ""]
    texts = {f"good-{at}": make_page(rng, subjects[at % 3]) for at in range(PAGES)}
    texts |= {name: spoil(make_page(rng, "")) for name, spoil in FAULTS.items()}
    texts["good-0"] += "Home\nThis site uses cookies.\nWrite to ann@mail.test today.[1]"
    texts["copy"] = texts["recrawled"] = texts["good-1"] + "And three more."
    return [
        {
            "id": name,
            "text": text,
            "url": f"https://example.org/{name}",
            "dump": "CC-2" if name == "recrawled" else "CC-1",
        }
        for name, text in texts.items()
    ]


@pytest.mark.ci
def test_the_guide_runs_as_it_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shard("pages/a.jsonl.gz", make_pages())
    write_shard("blocked.txt", "https://example.org/blocked\n")
    names = ["models.py", "clean.py", "fineweb.yaml", "edu.yaml", "dclm.yaml", "dolma.yaml"]
    blocks = doc_code("guides/recipes.md") + doc_code("guides/recipes.md", "yaml")
    for name, content in zip(names, blocks, strict=True):
        write_shard(name, content)
    versions, built = [], []
    for block in doc_code("guides/recipes.md", "sh"):
        runs = [run_cli(*shlex.split(line)[1:]) for line in block.splitlines()]
        assert not any(run.returncode for run in runs), [run.stderr for run in runs]
        built.append("0 built" not in runs[0].stdout)
        versions.append(corpusops.load("datasets/web"))
    assert built == [True, False, False, False]
    fineweb, edu, dclm, dolma = versions

    dropped = fineweb.sql("select id, dropped, rules.failed from documents where copies = 0")
    assert {name: rest for name, *rest in dropped.fillna("").to_numpy().tolist()} == {
        "short": ["filtered", "words"],
        "foreign": ["filtered", "stop_words"],
        "looping": ["filtered", "repeated_lines"],
        "unpunctuated": ["filtered", "punctuated_lines"],
        "filler": ["filtered", ""],
        "blocked": ["excluded", ""],
        "copy": ["near_duplicate", ""],
    }
    first = fineweb.decode(fineweb["train"][0])
    assert "It is energy.\nWrite to email@example.com today." in first

    good = edu.sql("select quality, copies from documents where id like 'good%'")
    assert list(good["copies"]) == list(good["quality"] >= 2.5)
    assert 0 < good["copies"].sum() < PAGES
    assert edu.sql("select quality from documents where id = 'short'")["quality"].isna().all()

    ranked = "from documents where split = 'train' and coalesce(dropped, '') in ('', 'not_sampled')"
    rows = dclm.sql(f"select quality, copies, num_tokens {ranked}")
    best, rest = rows[rows["copies"] == 1], rows[rows["copies"] == 0]
    assert best["quality"].min() > rest["quality"].max()
    assert best["num_tokens"].sum() / rows["num_tokens"].sum() == pytest.approx(0.1, abs=0.02)

    rows = dolma.sql(f"select topic, quality, copies, copies * num_tokens as tokens {ranked}")
    shares = rows.groupby("topic")["tokens"].sum() / rows["tokens"].sum()
    assert dict(shares) == pytest.approx({"science": 0.5, "sport": 0.1, "other": 0.4}, abs=0.01)
    science = rows[rows["topic"] == "science"].sort_values("quality")["copies"]
    assert (science.is_monotonic_increasing, set(science)) == (True, {0, 1, 2, 7})
