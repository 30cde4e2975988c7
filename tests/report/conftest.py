"""Each test here runs twice: on the HTML as it is sent, and on what Chromium shows of it."""

import pytest

from tests.report.browser import browsing
from tests.report.pages import Page

_WITHOUT_THE_UNSEEN = """() => {
  for (const one of document.querySelectorAll("details")) one.open = true;
  const parts = [...document.querySelectorAll("main *:not(option, wbr, svg title)")];
  const unseen = (one) => !one.checkVisibility({ visibilityProperty: true, opacityProperty: true });
  for (const one of parts.filter(unseen)) one.remove();
  return document.documentElement.outerHTML;
}"""


@pytest.fixture(
    scope="module", autouse=True, params=["sent", pytest.param("shown", marks=pytest.mark.ci)]
)
def reading(request, tmp_path_factory):
    if request.param == "sent":
        yield
        return
    file, problems = tmp_path_factory.mktemp("shown") / "page.html", []
    with browsing() as page, pytest.MonkeyPatch.context() as patch:
        page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
        page.on("pageerror", lambda error: problems.append(error))

        def shown(html):
            file.write_text(html, "utf-8")
            page.goto(file.as_uri())
            assert problems == []
            return page.evaluate(_WITHOUT_THE_UNSEEN)

        patch.setattr(Page, "shown", staticmethod(shown))
        yield
