"""The published page, on a phone, a laptop, a large screen and paper."""

import math
import re
import shutil
import subprocess

import pytest

from curvbench import write_leaderboard
from tests.leaderboard.pages import LAPTOP, PHONE, SUITE, TASK

pytestmark = pytest.mark.slow

PAPER_SUITE = "#suite=paper"
SCORE = re.compile(r"\d+\.\d+")
WIDE_FONT = "* { font-family: 'DejaVu Sans' !important; }"
ONLY_RANKS = "main > :not(#overall) { display: none; }"
needs_pdftotext = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    write_leaderboard(None, folder, with_published=True)
    return folder


@pytest.mark.parametrize("screen", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_the_first_screen_has_the_finding_the_score_the_budget_and_our_models(visit, site, screen):
    page = visit(site, **screen)
    for words in "network was clearly", "lower is better", "100,000 parameters", "own model":
        box = page.locator("#answer").get_by_text(words).first.bounding_box()
        assert box["y"] + box["height"] < screen["viewport"]["height"], words
    assert page.evaluate("document.documentElement.scrollWidth") == screen["viewport"]["width"]


@pytest.mark.parametrize("screen", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_headings_and_names_stay_in_view(visit, site, screen):
    page = visit(site, PAPER_SUITE, **screen)
    page.locator("#tasks .tabs").get_by_text("wrinkle/heat").click()
    for table in page.locator(f"{SUITE} .ranks:visible, {TASK} .scores:visible").all():
        table.evaluate("""table => {
            table.parentElement.scrollLeft = 1e4;
            scrollBy(0, table.getBoundingClientRect().top + 250);
            return new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
        }""")
        nav, heading = (x.bounding_box() for x in (page.locator("nav"), table.locator("thead")))
        assert heading["y"] == pytest.approx(nav["height"], abs=3)
        assert 0 <= table.locator("tbody .name").last.bounding_box()["x"] < 70


def test_on_a_phone_every_mark_of_every_chart_can_be_named(visit, site):
    page = visit(site, **PHONE)
    page.locator("#tasks .tabs").get_by_text("wrinkle/heat").click()
    charts = page.locator("svg:visible").evaluate_all("""charts => charts.map(chart => {
        const readout = chart.nextElementSibling, marks = [...chart.querySelectorAll(".series")];
        const name = () => {
            readout.querySelector("button + button").click();
            return readout.querySelector("strong").textContent;
        };
        return [marks.map(mark => mark.dataset.label).sort(), marks.map(name).sort()];
    })""")
    assert len(charts) >= 4
    assert all(marks == named for marks, named in charts)


def names_from_tapping(page, place):
    """Taps one place until a name comes round again."""
    names = []
    while len(names) == len(set(names)):
        page.touchscreen.tap(*place)
        names.append(page.inner_text(f"{TASK} .cost output strong"))
    return set(names)


def test_taps_on_any_point_name_it_and_those_that_it_hides(visit, site):
    page = visit(site, **PHONE)
    page.locator("#tasks .tabs").get_by_text("wrinkle/heat").click()
    page.locator(f"{TASK} .cost svg").scroll_into_view_if_needed()
    centres = page.locator(f"{TASK} .cost .series circle").evaluate_all("""dots => dots.map(dot => {
        const { x, y, width, height } = dot.getBoundingClientRect();
        return [dot.closest(".series").dataset.label, [x + width / 2, y + height / 2]];
    })""")
    piles = [{name for name, at in centres if math.dist(at, place) < 3} for _, place in centres]
    assert max(map(len, piles)) > 1
    for (_, place), pile in zip(centres, piles, strict=True):
        assert names_from_tapping(page, place) >= pile


@pytest.mark.parametrize("width", [1366, 1920])
def test_no_overall_table_is_cut_off_even_in_a_wide_font(visit, site, width):
    page = visit(site, viewport={"width": width, "height": 1080})
    page.add_style_tag(content=WIDE_FONT)
    for tab in page.locator("#overall .tabs a").all():
        tab.click()
        for table in page.locator(f"{SUITE} table:visible").all():
            assert table.evaluate("table => table.offsetWidth <= table.parentElement.clientWidth")


def printed(page, **paper):
    pdf = page.pdf(**paper)
    return subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=pdf).decode()


@needs_pdftotext
def test_print_has_each_overall_table_to_its_last_column(visit, site):
    page = visit(site, **LAPTOP)
    page.add_style_tag(content=WIDE_FONT + ONLY_RANKS)
    tabs = page.locator("#overall .tabs a").all()
    assert len(tabs) >= 3
    for tab in tabs:
        tab.click()
        first = SCORE.findall(page.locator(f"{SUITE} .ranks:visible tbody tr").first.inner_text())
        assert len(first) >= 3
        assert first in map(SCORE.findall, printed(page, format="A4").splitlines())


@needs_pdftotext
def test_print_repeats_a_tables_headings_on_each_sheet(visit, site):
    page = visit(site, PAPER_SUITE, **LAPTOP)
    page.add_style_tag(content=ONLY_RANKS)
    sheets = printed(page, width="210mm", height="100mm").split("\f")
    headed = [sheet for sheet in sheets if "with #" in sheet]
    assert len(headed) >= 2
    assert all("bunny" in sheet for sheet in headed)


def test_on_a_phone_a_choice_of_models_hides_no_link(visit, site):
    links = visit(site, "#model=gat", **PHONE).locator("nav > div")
    assert links.evaluate("links => links.scrollWidth <= links.clientWidth")


def test_no_two_sentences_run_together(visit, site):
    notes = visit(site, **LAPTOP).locator(".note").all_text_contents()
    assert notes
    assert not re.findall(r"\w+[a-z]\.[A-Z]\w*", "\n".join(notes))
