"""The Corpus tab as a person uses it, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

import corpusops
from tests.airflow.harness import succeeded, until
from tests.helpers import write_shard
from tests.report.pages import HOSTILE, HOSTILE_NAME, split_rows

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.ci]


def test_trigger_watch_check_the_counts_and_browse_to_a_block(airflow, page):
    dataset = airflow.add("browsed", splits={"train": 9, "validation": 1}, blocks={"size": 256})
    write_shard(dataset.folder / "in" / f"0 {HOSTILE_NAME}", [{"text": HOSTILE, "id": HOSTILE}])
    dialogs, refusals, requests = [], [], []
    page.on("dialog", lambda dialog: dialogs.append(dialog.message) or dialog.dismiss())
    page.on("console", lambda one: "Security Policy" in one.text and refusals.append(one.text))
    page.on("request", lambda one: one.frame.parent_frame and requests.append(one.url))
    tab, home = page.frame_locator("iframe"), f"{airflow.client.url}/dags/{dataset.dag_id}"

    with dataset.held_at(3):
        page.goto(home)
        page.get_by_test_id("trigger-dag-button").click()
        page.locator("#element_workers").fill("1")
        page.get_by_test_id("trigger-dag-submit").click()
        (run,) = until(lambda: airflow.runs(dataset.dag_id), "the form's run")
        page.locator("a[href$='/plugin/corpus-build']").click()
        expect(tab.locator("#shards")).to_contain_text("to offset")
        tab.locator("#to-history").focus()
    # Nobody reloads, and the keyboard keeps its place.
    expect(tab.locator("#state")).to_have_text("done")
    expect(tab.locator("#to-history")).to_be_focused()
    version = succeeded(run)["version"]
    assert airflow.client.call("GET", run.path)["conf"]["workers"] == "1"

    page.get_by_test_id(f"grid-{run.run_id}-publish").click()
    page.get_by_role("link", name="Dataset version").click()
    expect(tab.locator("#version")).to_have_text(version)
    page.get_by_test_id(f"grid-{run.run_id}-plan").click()
    expect(page.get_by_role("link", name="Dataset version")).to_be_hidden()

    page.goto(home)
    page.get_by_role("link", name="Corpus", exact=True).click()
    expect(tab.locator("#version")).to_have_text(version)
    manifest = json.loads((dataset.out / f"versions/{version}/manifest.json").read_text())
    rows = [row.split()[:4] for row in tab.locator("#splits tbody tr").all_inner_texts()]
    assert rows == split_rows(manifest)
    counts = [f"{manifest['counts'][one]:,}" for one in ("records", "documents", "empty")]
    assert tab.locator("#records tbody td").all_inner_texts()[:3] == counts

    # From here on, by keyboard alone.
    tab.locator("#to-build").focus()
    press(page, *["Tab"] * 6, "Enter")
    expect(tab.locator("h1")).to_have_text("Block 0 of train")
    expect(tab.locator("#to-block")).to_be_focused()
    shown = [tab.locator(one).first.inner_text() for one in (".text span", ".id", ".shard")]
    assert shown == [HOSTILE, HOSTILE, f"web/0 {HOSTILE_NAME}"]
    press(page, "Tab", "v")
    expect(tab.locator("h1")).to_have_text("Block 0 of validation")
    expect(tab.locator("#split")).to_be_focused()
    press(page, "Tab", "2", "Enter")
    expect(tab.locator("h1")).to_have_text("Block 2 of validation")
    expect(tab.locator("#block")).to_be_focused()
    press(page, "Tab", "Tab", "Tab")
    for number in (3, 4):
        expect(tab.locator("#next")).to_be_focused()
        press(page, "Enter")
        expect(tab.locator("h1")).to_have_text(f"Block {number} of validation")
    data = corpusops.load(dataset.out)
    text = "".join(tab.locator(".text").all_text_contents())
    assert text == data.decode(data["validation"][4])
    assert tab.locator(".id").all_inner_texts() == [one.id for one in data["validation"].trace(4)]

    page.emulate_media(color_scheme="dark")
    expect(tab.locator("html")).to_have_css("color-scheme", "dark")
    assert (dialogs, refusals) == ([], [])
    assert all(url.startswith(f"{airflow.client.url}/corpusops/") for url in requests)


def test_a_page_says_when_it_can_no_longer_refresh(airflow, page):
    dataset = airflow.add("lapsed")
    page.clock.install()
    page.goto(f"{airflow.client.url}/corpusops/{dataset.dag_id}/")
    expect(page.locator("#stale")).to_be_hidden()
    page.context.clear_cookies()
    page.clock.fast_forward(5000)
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator("#logged-out")).to_be_visible()

    # Should escaping ever fail, the policy still runs no script but our own.
    inject = "s = document.createElement('script'); s.text = 'ran = 1'; document.body.append(s); 0"
    page.evaluate(inject)
    assert page.evaluate("typeof ran") == "undefined"


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
