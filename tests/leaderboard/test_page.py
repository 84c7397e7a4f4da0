"""The page, in the Chromium that is on the PATH."""

import re
import shutil
from contextlib import ExitStack

import pytest

from curvbench import write_leaderboard
from curvbench.leaderboard.exports import page_data
from curvbench.leaderboard.text import printable
from tests.leaderboard.fabricated import (
    CPU,
    GPU,
    HOSTILE,
    complete,
    hostile_runs,
    keep_scene,
    run,
    save,
)

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PHONE = {"width": 390, "height": 844}
TASK = "#tasks .panel:visible"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=[*QUIET, "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a folder's page. Any console message, or any other request, fails the test."""
    complaints, requests, addresses = [], [], []
    with ExitStack() as pages:

        def open_page(folder, fragment="", **options):
            page = pages.enter_context(browser.new_context(offline=True, **options)).new_page()
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", complaints.append)
            page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
            addresses.append((folder / "index.html").as_uri())
            page.goto(addresses[-1] + fragment)
            return page

        yield open_page
    assert not complaints
    assert requests == addresses


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    def timed(model, level, seconds, hardware):
        cost = {"parameters": 100 * seconds, "training_seconds": seconds}
        return complete(model, level, cost=cost, hardware=hardware)

    runs = [timed("gat", 9, 90, CPU), timed("gcn", 10, 100, CPU), timed("gnot", 2, 95, GPU)]
    runs += [timed("fem", 1, 1, CPU), run("wild", None, status="diverged", message="It blew up.")]
    runs += [complete("gat", 5, task="sphere/wave", fingerprint="other")]
    folder = save(runs, tmp_path_factory.mktemp("site"))
    keep_scene(folder)
    write_leaderboard(folder, folder)
    return folder


def models(page, table=f"{TASK} .scores"):
    return page.locator(f"{table} tbody tr:visible").evaluate_all(
        "rows => rows.map(row => row.dataset.model)"
    )


def test_columns_sort_as_numbers_and_times_only_within_a_machine(visit, site):
    page = visit(site)
    unscored = ["wild", "persistence", "meshfree", "linear"]

    def sorted_by(heading):
        page.locator(f"{TASK} .scores").get_by_role("button", name=heading).click()
        return models(page)

    assert models(page) == ["fem", "gnot", "gat", "gcn", *unscored]
    assert sorted_by("params") == ["fem", "gat", "gnot", "gcn", *unscored]
    assert sorted_by("params") == ["gcn", "gnot", "gat", "fem", *unscored]
    assert sorted_by("fit s") == ["fem", "gat", "gcn", "gnot", *unscored]
    assert sorted_by("paper_l2") == ["fem", "gnot", "gat", "gcn", *unscored]
    assert sorted_by("model")[:4] == ["fem", "gat", "gcn", "gnot"]


def test_a_filter_narrows_tables_and_figures_and_keeps_the_references(visit, site):
    page = visit(site)
    page.fill("#filter", "GAT, gno")
    assert models(page) == ["fem", "gnot", "gat", "persistence", "meshfree", "linear"]
    assert set(models(page, ".matrix")) == set(models(page))
    curves = page.locator(f"{TASK} .rollout title").all_text_contents()
    assert sorted(curves) == ["fem", "gat", "gnot"]
    page.fill("#filter", "nothing")
    assert models(page) == ["fem", "persistence", "meshfree", "linear"]


def test_each_machine_has_its_own_chart_of_times(visit, site):
    page = visit(site)
    charts = page.locator(f"{TASK} .cost svg")
    assert [chart.locator("circle").count() for chart in charts.all()] == [4]
    page.get_by_label("Cost", exact=True).select_option("training_seconds")
    assert [chart.locator("circle").count() for chart in charts.all()] == [3, 1]
    assert "Big GPU" in page.locator(f"{TASK} .cost h5").last.inner_text()


def test_the_picture_shows_the_truth_and_the_chosen_error_and_turns(visit, site):
    page = visit(site)
    truth, error = page.locator(f"{TASK} canvas").all()

    def colour(canvas, x):
        return canvas.evaluate(f"c => [...c.getContext('2d').getImageData({x}, 260, 1, 1).data]")

    assert colour(truth, 130)[0] < 50 < 200 < colour(truth, 590)[0]  # dark blue, then yellow
    assert colour(error, 360) == [165, 20, 40, 255]  # the top of the scale
    page.get_by_label("Model", exact=True).select_option(label="gcn")
    numbers = page.locator(f"{TASK} .bar span").all_inner_texts()
    assert numbers == ["3", "5", "7", "−10", "0", "10"]
    truth.hover(position={"x": 50, "y": 100})
    box = truth.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 50 + 314, box["y"] + 100)  # half a turn
    assert colour(truth, 130)[0] > 200


def test_a_cell_gives_its_command_and_a_task_has_an_address(visit, site):
    page = visit(site)
    page.locator(".matrix").get_by_text("diverged").click()
    assert "It blew up." in page.inner_text("dialog")
    assert page.inner_text("dialog code").startswith("curvbench evaluate --model wild --task torus")
    page.keyboard.press("Escape")
    page.locator("#tasks .tabs").get_by_text("sphere/wave").click()
    linked = visit(site, "#" + page.url.partition("#")[2])
    assert models(linked)[0] == models(page)[0] == "gat"


def test_the_tables_read_without_scripts(visit, site):
    page = visit(site, java_script_enabled=False)
    assert page.locator(TASK).count() == 2
    assert page.locator(".matrix tr[data-model=wild] td").all_inner_texts()[-2:] == [
        *("diverged", "not run")
    ]
    assert "diverged" in page.locator(f"{TASK} .scores").first.inner_text()


def test_hostile_names_stay_text_and_a_phone_does_not_scroll_sideways(visit, tmp_path):
    long = complete("w" * 300, 1, task="t" * 300, fingerprint="f0", note="n" * 300)
    for fingerprint in ("f0", "f1"):
        keep_scene(save([*hostile_runs(), long], tmp_path), fingerprint)
    write_leaderboard(tmp_path, tmp_path)
    page, seen = visit(tmp_path, viewport=PHONE), set()
    for tab in page.locator("#tasks .tabs a").all():
        tab.click()
        page.get_by_label("Cost", exact=True).select_option("training_seconds")
        seen |= set(page.locator(f"{TASK} .rollout title").all_text_contents())
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert seen >= set(map(printable, HOSTILE))
    assert set(page.locator(".scores .runs").all_text_contents()) >= seen
    assert (page.title(), page.locator("img").count()) == ("curvbench leaderboard", 0)


def test_the_page_names_no_address(site):
    assert not re.search(r"https?:|src=|url\(|@import", (site / "index.html").read_text("utf-8"))


def test_pictures_stop_at_their_budget_with_the_best_kept(site, tmp_path, monkeypatch):
    monkeypatch.setattr(page_data, "PICTURE_BYTES", 50)  # the scene, and two errors
    write_leaderboard(site, tmp_path)
    peaks = re.findall(
        r'"error":\{"low":[^,]+,"high":([^,]+)', (tmp_path / "index.html").read_text("utf-8")
    )
    assert list(map(float, peaks)) == [1, 2]
