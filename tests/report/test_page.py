"""The report in a real browser."""

import shutil

import pytest

from tests.fakes import CONTEXT, ROUTE, SCENE, LeftIsWrong, NewWords, claims, run, write_rows

TRUE, FALSE, WORSE = "The ferry leaves at nine.", "The ferry leaves at noon.", "Tickets cost ten euros."


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def report(browser, monkeypatch, tmp_path):
    page, faults, path = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def report(detector, command, rows, *flags):
        file = write_rows(tmp_path / "in.jsonl", rows)
        output = tmp_path / ("out.jsonl" if command == "check" else "out.json")
        run(monkeypatch, detector, command, file, "--report", path, "--output", output, *flags)
        page.goto(path.as_uri())
        return page

    yield report
    page.close()
    assert not faults


def texts(page, selector=".row .text"):
    return page.locator(selector).all_text_contents()


def test_rows_filters_and_slider(report):
    rows = [*claims(TRUE, FALSE, "", system="a"), *claims(WORSE, system="b")]
    page = report(NewWords(), "check", rows, "--group-by", "system")
    assert page.text_content("#rate") == "66.7%"
    assert texts(page, "tbody tr")[0].startswith("a2150.0% [")
    assert texts(page) == [WORSE, FALSE, TRUE]
    assert texts(page, "strong.verdict") == ["✕ Flagged", "✕ Flagged", "✓ Not flagged", "? Not scored"]
    assert texts(page, ".text mark") == ["ten euros", "noon"]

    page.fill("#search", "NOON")
    assert texts(page, ".evidence") == [f"Evidence: {CONTEXT}"]
    assert texts(page, ".evidence mark") == [TRUE]
    page.fill("#search", "")
    page.select_option("#show", "flagged")
    page.fill("#threshold", "0.6")
    assert texts(page) == [WORSE]
    page.click("#reset")
    page.select_option("#group", "a")
    assert texts(page) == [FALSE]
    page.select_option("#show", "passed")
    assert texts(page, ".row .text, .row.unscored") == [TRUE]


def test_markup_stays_text_and_offsets_count_code_points(report):
    markup = "</script><!-- <img src=x onerror=alert(1)> {{ 7 * 7 }} &amp; \" '"
    row = {
        "claim": f"😀 {markup} at noon",
        "context": f"😀😀. {markup} at nine",
        "id": markup,
        markup: markup,
    }
    page = report(NewWords(), "check", [row], "--group-by", markup)
    assert texts(page) == [row["claim"]]
    assert texts(page, ".text mark") == ["noon"]
    assert texts(page, ".evidence mark") == [f"{markup} at nine"]
    assert texts(page, "tbody th") == [markup]
    assert page.locator("img").count() == 1  # The histogram.


def test_evidence_in_a_book(report, tmp_path):
    filler = "Zzz zzz zzz zzz zzz zzz zzz. " * 20_000
    context = f"{filler}{TRUE} {filler}Tickets cost five pounds. {filler}"
    page = report(NewWords(), "check", [{"claim": f"{WORSE} {FALSE}", "context": context}])
    assert texts(page, ".evidence mark") == ["Tickets cost five pounds.", TRUE]
    assert (tmp_path / "report.html").stat().st_size < 200_000


def test_saliency_is_a_heat_map(report):
    page = report(NewWords(saliency=True), "check", claims(FALSE))
    heat = page.eval_on_selector_all(".heat span", "all => all.map(s => +s.style.getPropertyValue('--heat'))")
    assert heat == pytest.approx([0.25, 0.75, 1, 0, 0.5])
    assert texts(page, ".text mark") == []


def test_the_path_is_drawn_with_its_turns(report):
    detector, row = LeftIsWrong(), {**ROUTE, "instruction": "Turn left here.", "spans": [[5, 9]]}
    page = report(detector, "check", [row], *SCENE)
    assert texts(page, ".text mark") == ["left"]
    assert "replace with right / <b>back</b>" in page.text_content(".row")
    centres = page.eval_on_selector_all(
        ".stop", "all => all.map(s => [s.cx.baseVal.value, s.cy.baseVal.value])"
    )
    a, b, c = (complex(x, y) for x, y in centres)
    assert ((c - b) / (b - a)).imag > 0  # Clockwise on the screen.
    assert "2: right" in page.text_content("figcaption").replace("\N{NO-BREAK SPACE}", " ")


def test_an_evaluation_has_curves_and_errors(report):
    rows = [*claims(TRUE, FALSE, label="CORRECT"), *claims("The harbour opens.", WORSE, label="INCORRECT")]
    detectors = {"default": NewWords(), "shy": NewWords(scale=0.8)}
    page = report(detectors, "evaluate", rows, "--against", "shy")
    assert {"Confusion matrix", "ROC curve", "Precision-recall curve", "Calibration curve"} <= {
        *texts(page, "h3")
    }
    assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 0)") == [True] * 4
    expected = {"errors": [FALSE, "The harbour opens."], "misses": ["The harbour opens."], "differ": [FALSE]}
    for choice, shown in expected.items():
        page.select_option("#show", choice)
        assert texts(page) == shown


def test_ten_thousand_rows_are_paged_and_searchable(report):
    page = report(NewWords(), "check", claims(*(f"Ferry {n} leaves." for n in range(10_000))))
    assert len(texts(page)) == 50
    page.click("#next")
    assert (page.text_content("#page"), texts(page)[0]) == ("Page 2 of 200", "Ferry 50 leaves.")
    page.fill("#search", "ferry 9999")
    assert texts(page) == ["Ferry 9999 leaves."]
