import shutil

import pytest
from playwright.sync_api import expect

from corpusops.airflow.embedded.home import Home
from corpusops.airflow.embedded.server import serving
from corpusops.cli.starter import THIN_FILES
from tests.airflow.harness import Project
from tests.airflow.visiting import Visitor
from tests.helpers import ROOT
from tests.report.browser import TIMEOUT_MS, browsing


@pytest.fixture(scope="session")
def airflow(tmp_path_factory):
    """One running Airflow for all tests, each of which adds datasets under names of its own.

    Mark its users `pytest.mark.xdist_group("airflow")`, so that it starts only once.
    """
    folder = tmp_path_factory.mktemp("airflow")
    for name in THIN_FILES:
        (folder / name).parent.mkdir()
        shutil.copy(ROOT / name, folder / name)
    project = Project(folder, None)
    project.recipes.mkdir()
    # A file is read again on request only through one of its DAGs, so it must begin with one.
    (project.recipes / "broken.yaml").write_text("name: broken\noutptu: <b>x</b>\n")
    with serving(Home(folder)) as server:
        project.client, project.session = server.client, server.session
        project.parsed("corpus_broken")
        yield project


@pytest.fixture(autouse=True)
def few_recipes(request):
    """A test's own recipes go with it, since every task and every parse reads all that are left."""
    if "airflow" not in request.fixturenames:
        yield
        return
    recipes = request.getfixturevalue("airflow").recipes
    before = set(recipes.glob("*.yaml"))
    yield
    for path in set(recipes.glob("*.yaml")) - before:
        path.unlink()


@pytest.fixture
def page(airflow):
    """A browser that is logged in. Its own days begin eight hours after those of UTC."""
    expect.set_options(timeout=TIMEOUT_MS)
    # Wide enough, in any font, that Airflow folds no tab into its More menu.
    options = {"viewport": {"width": 2200, "height": 1200}, "color_scheme": "light"}
    with browsing(timezone_id="America/Los_Angeles", **options) as page:
        Visitor.admin(airflow).lend_login(page)
        yield page
