"""Every page of the Corpus tab in a real browser, at 1280 pixels and in both themes."""

import re

import pytest
from playwright.sync_api import expect

import corpusops
from corpusops.airflow.embedded.home import USER, Home
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.promotion import promote
from corpusops.report.block import MAX_TOKENS
from corpusops.store.store import Store
from tests.airflow.harness import finished
from tests.chat.chats import assistant, user, write_chat_tokenizer
from tests.helpers import edit_recipe, write_shard
from tests.report.browser import log_in
from tests.report.datasets import JAPANESE, LONG_NAME, prose, write_byte_tokenizer, write_curated
from tests.report.pages import HOSTILE

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.ci]

LEAST_CONTRAST = """() => {
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const layer of layers) (pixel.fillStyle = layer), pixel.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map((one) => (one / 255) ** 2.2);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const ground = (one) => !one ? [] :
    [...ground(one.parentElement), getComputedStyle(one).backgroundColor];
  const base = ["white", ...ground(frameElement)];
  const texts = [...document.querySelectorAll("body *:not([aria-disabled], svg *)")].filter((one) =>
    [...one.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim()));
  return Math.min(...texts.map((one) => {
    const layers = [...base, ...ground(one)];
    const ratio = luminance(layers) / luminance([...layers, getComputedStyle(one).color]);
    return Math.max(ratio, 1 / ratio);
  }));
}"""
HIDDEN_WIDTH = """() => Math.max(
  ...[...document.querySelectorAll("html, .scroll, pre")].map((e) => e.scrollWidth - e.clientWidth)
)"""


class Tab:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.themes = ["light", "dark"]
        self.frame = page.frame_locator("iframe")

    def __call__(self, selector):
        return self.frame.locator(selector)

    def open(self, dataset, address=""):
        self.page.goto(f"{self.url}/dags/{dataset.dag_id}/plugin/corpus{address}")

    def press(self, text, within="main"):
        self(within).get_by_role("link", name=text, exact=True).first.click()

    def shows(self, heading):
        """That page has come, can be read in both themes, and hides nothing sideways."""
        expect(self("h1")).to_contain_text(heading)
        # It came in the theme that the last page was left in.
        expect(self("html")).to_have_css("color-scheme", self.themes[0])
        assert self("html").evaluate(LEAST_CONTRAST) > 4
        self.themes.reverse()
        self.page.emulate_media(color_scheme=self.themes[0])
        expect(self("html")).to_have_css("color-scheme", self.themes[0])
        assert self("html").evaluate(LEAST_CONTRAST) > 4
        assert self("html").evaluate(HIDDEN_WIDTH) <= 1


@pytest.fixture
def tab(airflow, page):
    page.set_viewport_size({"width": 1280, "height": 900})
    problems = []
    page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
    page.on("console", lambda one: "Security Policy" in one.text and problems.append(one.text))
    page.on("pageerror", lambda error: "/corpusops/" in error.stack and problems.append(error))
    yield Tab(page, airflow.client.url)
    assert problems == []


@pytest.fixture(scope="module")
def curated(airflow):
    dataset = airflow.add("curated_tab", shards=0, **write_curated(airflow.folder / "curated_tab"))
    corpusops.build(dataset.recipe, workers=1)
    corpusops.build(dataset.recipe, workers=1, overrides={"sources.web.where": "score > 0"})
    return dataset


@pytest.fixture(scope="module")
def storied(airflow):
    """Its first version is deleted, and a run of its DAG is held. Gives the two in between too."""
    folder = airflow.folder / "storied"
    tokenizer, splits = write_byte_tokenizer(folder / "b.json"), {"train": 1, "validation": 1}
    dataset = airflow.add("storied", shards=0, tokenizer=tokenizer, splits=splits)

    def build(shards, **settings):
        for number in shards:
            records = [{"text": f"{number}{at}{JAPANESE}"} for at in range(20)]
            write_shard(folder / f"in/{number:02}.jsonl", records)
        return corpusops.build(edit_recipe(dataset.recipe, **settings), workers=1).version

    build([0])
    older = build(range(1, 13), splits={"train": 1, "validation": 99999})
    last = build(
        range(13, 25),
        splits={"train": 1, "validation": 999999},
        blocks={"size": 128, "mode": "eos"},
    )
    collect(Store(str(dataset.out)), 2, delete=True)
    for shard in folder.glob("in/1*"):
        shard.unlink()
    assert finished(airflow.trigger(dataset)) == "failed"
    return dataset, older, last


def test_a_rule_is_judged_from_the_curation_page(tab, curated):
    tab.open(curated)
    tab.shows("curated_tab")
    expect(tab("#sources")).to_contain_text(LONG_NAME)
    tab.press("See why, with examples")
    tab.shows("Curation of curated_tab")
    expect(tab("#mix tbody tr").last).to_contain_text("40%")
    read, kept = (tab(f"#source-1 .{one} rect").bounding_box()["width"] for one in ("read", "kept"))
    tally = corpusops.load(curated.out).manifest.curation.sources["web"]
    share = tally.kept.tokens / sum(tally.dropped.values(), tally.kept).tokens
    assert kept / read == pytest.approx(share, abs=0.02)

    tab.press("What each condition drops")
    tab.shows("What each condition drops from web")
    expect(tab("#conditions td").first).to_have_text("9")
    tab.press("Distribution")
    tab.shows("Tokens by score, in web")
    expect(tab("#below .value")).to_have_text(["0.1"] * 3)
    tab(".chart a").first.click()
    expect(tab("#above .value")).to_have_text(["0.1"] * 3)
    tab("#at").fill("0.85")
    tab("#show").click()
    expect(tab("#above h2")).to_contain_text("0.85 and above")

    tab("#to-trials").click()
    tab.shows("Trials and tags")
    expect(tab("#trials")).to_contain_text("sources.web.where=score > 0")
    expect(tab("#differing .was").filter(has_text="filtered").first).to_be_visible()

    tab.open(curated, "#curation")
    tab.press("contaminated")
    tab.shows("Contaminated, in web")
    expect(tab("article mark")).to_contain_text(prose(200))
    tab("#verdict-filtered").click()
    tab.shows("Filtered, in web")
    expect(tab(".text").filter(has_text="poor").first).to_contain_text(HOSTILE)
    tab("#verdict-near_duplicate").click()
    tab.shows("Near duplicate, in web")
    left, right = (one.bounding_box() for one in tab(".pair article").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    expect(tab("article mark").filter(has_text="zebra")).to_be_visible()
    expect(tab(".similarity")).to_have_text(re.compile(r"8\d(\.\d)?%"))

    tab("#to-curation").click()
    tab("#groups a").first.click()
    tab.shows("Line ")
    expect(tab("#twins .pair")).to_have_count(3)

    tab("#to-search").click()
    tab("#q").fill("good-7")
    tab("#find").click()
    tab.press("Search for it as an id")
    expect(tab("#by")).to_have_value("id")
    expect(tab("article .text")).to_have_text(prose(7))
    tab.shows("Search")
    tab.open(curated, "#search?q=SCRIPT+poor&longer=1")
    expect(tab("article .verdict")).to_have_text(["filtered"] * 8)
    tab.shows("Search")
    tab.page.set_viewport_size({"width": 1280, "height": 550})
    tab(".place a").first.click()
    expect(tab("#dropped-by")).to_contain_text("score > 0.5 Its value is 0.1")
    expect(tab("#document mark")).to_be_in_viewport()


def test_the_address_names_the_page_through_back_reload_and_the_login(tab, airflow, storied):
    (dataset, older, _), page = storied, tab.page
    tab.open(dataset, "#history")
    tab.press(older, "#versions")
    expect(tab("#changes h2")).to_contain_text(f"What {older}")
    tab("#to-block").click()
    tab.shows("Block 0 of validation")
    tab("#block").fill("147")
    tab("#show").click()
    tab.shows("Block 147 of validation")
    address = page.url
    assert address.endswith(f"#block?version={older}&split=validation&block=147")

    def is_there():
        expect(tab("h1")).to_have_text("Block 147 of validation")
        expect(tab("#not-latest")).to_contain_text("This is an older version")
        expect(tab("#block")).to_have_value("147")

    page.reload()
    is_there()
    tab("#split").select_option("train")
    expect(tab("h1")).to_have_text("Block 0 of train")
    page.evaluate("history.back()")
    is_there()
    expect(tab("#split")).to_have_value("validation")

    # Each press of Back goes back one page, from another of Airflow's tabs too.
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator("iframe")).to_have_count(0)
    page.evaluate("history.back()")
    is_there()
    for heading in ("Block 0 of validation", "Tokens across"):
        page.evaluate("history.back()")
        expect(tab("h1")).to_contain_text(heading)
    page.evaluate("history.forward()")
    expect(tab("h1")).to_have_text("Block 0 of validation")

    # Pressing Airflow's own tab opens its first page again.
    page.set_viewport_size({"width": 2200, "height": 900})
    page.get_by_role("link", name="Corpus", exact=True).click()
    expect(tab("h1")).to_contain_text("Build")

    own = f"{tab.url}/corpusops/{dataset.dag_id}/{address.partition('#')[2]}"
    for link, heading in ((address, tab("h1")), (own, page.locator("h1"))):
        page.goto("about:blank")
        page.context.clear_cookies()
        log_in(page, link, USER, Home(airflow.folder).password)
        expect(heading).to_have_text("Block 147 of validation")


def test_a_held_run_an_older_version_and_their_history(tab, storied):
    dataset, older, last = storied
    # An address that names no page of the tab opens its first one.
    tab.open(dataset, "#../../dags")
    tab.shows("Build")
    expect(tab(".failure h3")).to_have_text("max_shrink found 40.2%, and allows 25%")
    expect(tab("#held")).to_contain_text("Accept failed checks")
    expect(tab("#error-publish, #cure")).to_have_count(0)
    tab("#held h2 a").click()
    tab.shows("storied")
    expect(tab("#standing")).to_have_text("held")
    held = tab("#version").inner_text()
    expect(tab("#promote")).to_have_text(f"corpusops promote {dataset.out}@{held}")

    tab.open(dataset, "#history?version=latest")
    tab.shows("Tokens across 3 versions")
    expect(tab("#settings")).to_contain_text("0.999990.999999")
    expect(tab("#moves tbody tr")).to_have_count(3)
    tab("#added-more").click()
    expect(tab("#added li")).to_have_text(["web/23.jsonl", "web/24.jsonl"])
    tab.press(older, "#versions")
    expect(tab("#changes")).to_contain_text("which has since been deleted")

    tab.open(dataset, f"#version?version={older[:6]}")
    expect(tab("#not-latest")).to_contain_text(re.compile(r"older version, published \d{4}-"))
    tab.shows(older)
    tab.press(last, "#not-latest")
    expect(tab(".tiles")).to_contain_text("one document each")
    expect(tab("#waiting")).to_contain_text(held)
    with tab.page.expect_download() as download:
        tab("#download").click()
    assert download.value.suggested_filename == f"storied-{last}.html"

    tab.page.goto(f"{tab.url}/corpusops/{dataset.dag_id}/version")
    tab.page.set_viewport_size({"width": 600, "height": 900})
    tab.page.emulate_media(media="print", color_scheme="dark")
    assert tab.page.evaluate(HIDDEN_WIDTH) <= 1
    expect(tab.page.locator("html")).to_have_css("color-scheme", "light")


@pytest.fixture(scope="module")
def eventful(airflow):
    """With its versions, by what happened."""
    dataset = airflow.add("eventful", records=5, max_rejected=1, blocks={"mode": "eos"})
    folder, made = dataset.folder, {}

    def build(event, date=None, **settings):
        recipe = edit_recipe(dataset.recipe, **settings)
        made[event] = corpusops.build(recipe, workers=1, date=date).version

    build("first")
    write_shard(folder / "more/new.jsonl", '{"text": "a"}\n' + "{bad\n" * 60)
    files = [str(folder / "in"), str(folder / "more/new.jsonl")]
    build("other folder", sources={"web": {"files": files}})
    bad = write_shard(folder / "in/bad.jsonl", [{"text": "x" * MAX_TOKENS}])
    build("bad shard")
    bad.unlink()
    promote(Store(str(dataset.out)), made["other folder"])
    write_shard(folder / "in/good.jsonl", [{"text": "y" * 9}])
    build("good shard")
    build("tokenizer", tokenizer=write_byte_tokenizer(folder / "bytes.json"), segment_bytes=5000)
    daily = {"days": {"files": str(folder / "days/{date}/*.jsonl"), "since": "2026-01-01"}}
    for day in (1, 2, 3):
        write_shard(folder / f"days/2026-01-0{day}/a.jsonl", [{"text": prose(day)}])
    for day in (1, 3, 2):
        build(f"day {day}", f"2026-01-0{day}", sources=daily)
    return dataset, made


def test_history_tells_what_happened_and_lists_lead_on(tab, eventful):
    dataset, made = eventful
    tab.open(dataset, "#history")
    for event in ("other folder", "good shard", "day 2", "tokenizer"):
        tab.press(made[event], "#versions")
        expect(tab("#changes h2")).to_contain_text(f"What {made[event]}")
        expect(tab("#changes h3")).to_have_text(["1 shard added"] * (event != "tokenizer"))
    expect(tab("#note-1")).to_contain_text("bytes.json")
    expect(tab("#versions tr").filter(has_text=made["good shard"])).to_contain_text("+10")
    expect(tab("#moves tr").filter(has_text="Rolled back")).to_contain_text("−262,145")
    tab.shows("Tokens across 8 versions")

    tab.open(dataset, f"#version?version={made['day 2']}")
    expect(tab("#when")).to_contain_text("for 2026-01-02")
    tab.open(dataset, f"#version?version={made['tokenizer']}")
    tab.press("60", "#rejects")
    tab("#page-more").click()
    expect(tab("#rejects tbody tr")).to_have_count(10)
    tab.shows("60 records rejected as not valid JSON")
    tab.open(dataset, f"#block?version={made['bad shard']}&block=5")
    expect(tab("main")).to_contain_text(f"corpusops trace {dataset.out}@{made['bad shard']}")


@pytest.fixture(scope="module")
def chats(airflow):
    folder = airflow.folder / "chats_tab"
    write_chat_tokenizer(folder / "model")
    write_shard(folder / "in/a.jsonl", [{"messages": [user("Why?<|im_end|>"), assistant(HOSTILE)]}])
    sources = {"chats": {"files": str(folder / "in"), "messages": "messages"}}
    settings = {"tokenizer": str(folder / "model"), "blocks": {"size": 128, "mode": "eos"}}
    dataset = airflow.add("chats_tab", shards=0, sources=sources, **settings)
    corpusops.build(dataset.recipe, workers=1)
    return dataset


def test_blocks_show_loss_and_cut_characters(tab, chats, storied):
    tab.open(chats, "#block")
    tab.shows("Block 0 of train")
    taught, given = tab(".text span.loss").first, tab(".text span.no-loss").first
    expect(taught).to_contain_text(HOSTILE)
    expect(given).to_contain_text("Why?<|im_end|>")
    expect(tab(".text mark")).to_have_text(["<|im_start|>", "<|im_end|>"] * 2)
    expect(taught).to_have_css("text-decoration-line", "underline")
    expect(given).to_have_css("text-decoration-line", "none")

    dataset, older, _ = storied
    data = corpusops.load(dataset.out, older)
    cut = next(at for at, ids in enumerate(data["validation"]) if "\ufffd" in data.decode(ids))
    tab.open(dataset, f"#block?version={older}&block={cut}")
    tab.shows(f"Block {cut} of validation")
    expect(tab(".cut").filter(has=tab(".partial")).first).to_contain_text("cuts the character")
    assert "\ufffd" not in tab("main").inner_text()
