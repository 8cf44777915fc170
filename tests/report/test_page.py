"""The report in a real browser."""

import dataclasses
import shutil

import pytest

from hallu_jax.cli.main import main
from hallu_jax.navigation.graph import Buildings
from hallu_jax.report.walks import write_walks_report
from tests.fakes import (
    BUILDING,
    CONTEXT,
    ROUTE,
    SCENE,
    LeftIsWrong,
    NewWords,
    claims,
    run,
    write_rows,
)
from tests.navigation.panoramas import compass, equirectangular, save
from tests.navigation.speakers import SCENE_FLAGS
from tests.test_stored_formats import STORED

pytestmark = pytest.mark.slow

TRUE, FALSE, WORSE = "The ferry leaves at nine.", "The ferry leaves at noon.", "Tickets cost ten euros."
PHONE = {"width": 375, "height": 700}
UNUSED = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=[f"--disable-{part}" for part in UNUSED])


@pytest.fixture
def page(browser, tmp_path):
    page, faults, path = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def report(page, monkeypatch, tmp_path):
    def report(detector, command, rows, *flags):
        file, path = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "report.html"
        output = tmp_path / ("out.jsonl" if command == "check" else "out.json")
        run(monkeypatch, detector, command, file, "--report", path, "--output", output, *flags)
        page.goto(path.as_uri())
        return page

    return report


def texts(page, selector=".row .text"):
    return page.locator(selector).all_text_contents()


def is_in_view(page, selector):
    """Whether it shows within the box that scrolls around it. A fold scrolls a moment after it opens."""
    shows = """(node) => {
        const box = node.closest(".passages, .evidence"), top = node.getBoundingClientRect().top;
        const edges = box.getBoundingClientRect();
        return node.checkVisibility() && edges.top <= top && top < edges.bottom;
    }"""
    node = page.locator(selector).first
    for _ in range(100):
        if node.evaluate(shows):
            return True
        page.wait_for_timeout(50)
    return False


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
    page.select_option("#show", "flagged")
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


def test_where_the_models_differ_follows_the_slider(report):
    rows = [*claims(TRUE, label="CORRECT"), *claims(FALSE, WORSE, label="INCORRECT")]
    page = report({"default": NewWords(), "shy": NewWords(scale=0.8)}, "evaluate", rows, "--against", "shy")
    page.select_option("#show", "differ")
    assert (texts(page), "shy does not flag it (0.44)" in page.text_content(".row")) == ([FALSE], True)
    page.fill("#threshold", "0.6")
    assert texts(page) == []
    page.fill("#threshold", "0.8")
    assert (texts(page), "shy flags it (0.56)" in page.text_content(".row")) == ([WORSE], True)


LABELLED = [
    row | {"system": system}
    for system in "ab"
    for row in (*claims(TRUE, label="CORRECT"), *claims(FALSE if system == "a" else WORSE, label="INCORRECT"))
]


def recalls(page, title):
    """The header, and the line of recalls without intervals, of the table whose title starts so."""
    table = page.locator("#models .panel", has=page.locator("h3", has_text=title))
    cells = table.locator("tr", has=page.get_by_text("Recall", exact=True)).locator("td").all_text_contents()
    return table.locator("thead th").all_text_contents()[1:], [cell.partition(" [")[0] for cell in cells]


def test_each_subset_has_both_models_by_name(report):
    other = r"_runs/$\frac$<b>"
    detectors = {"default": NewWords(), other: NewWords(scale=0.8)}
    page = report(detectors, "evaluate", LABELLED, "--against", other, "--group-by", "system")
    header = ["default", other, "Paired difference"]
    assert recalls(page, "system = a") == (header, ["1.000", "0.000", "+1.000"])
    assert recalls(page, "system = b") == (header, ["1.000", "1.000", "+0.000"])


def test_pooled_models_have_a_report(report):
    detectors = {"one": NewWords(), "two": NewWords(scale=0.8), "mute": NewWords(scale=0.1)}
    page = report(detectors, "evaluate", LABELLED, "--model=one", "--model=two", "--against=mute")
    header, values = recalls(page, "All")
    assert (header[-1], values) == ("Against: mute", ["0.750", "0.354", "1.000, 0.500", "+0.750", "0.000"])
    page.select_option("#show", "differ")
    assert texts(page) == [WORSE, FALSE]
    assert "two does not flag it (0.44); mute does not" in page.text_content(".row >> nth=1")


def test_a_wide_table_keeps_its_row_names_on_a_phone(report):
    page = report(NewWords(), "check", claims(TRUE, FALSE, system="first"), "--group-by", "system")
    page.set_viewport_size(PHONE | {"width": 320})
    name = page.locator("tbody th")
    before = name.bounding_box()["x"]
    assert page.eval_on_selector(".scroll", "box => (box.scrollLeft = 500, box.scrollLeft)") > 0
    assert name.bounding_box()["x"] == pytest.approx(before, abs=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_labelled_spans_and_their_metrics_are_shown(report):
    rows = [*claims(TRUE, spans=[]), *claims(f"😀 {FALSE}", spans=[[19, 26]])]
    page = report(NewWords(), "evaluate", rows)
    assert "".join(texts(page, ".text .labelled-span")) == "at noon"
    assert texts(page, ".text mark") == ["noon"]
    assert texts(page, ".labelled") == ["Labelled span: at noon"]
    table = page.locator(".scroll", has_text="Span F1").first
    assert table.evaluate("box => box.scrollHeight <= box.clientHeight")


def test_spans_that_gave_way_to_the_label_are_not_marked(report):
    rows = [
        *claims(TRUE, label="faithful", spans=[[0, 3]]),
        *claims(FALSE, label="hallucinated", spans="see the notes"),
        *claims(FALSE, label="hallucinated", spans=[[0, 999]]),
        *claims(WORSE, label="hallucinated", spans=[[13, 16]]),
    ]
    page = report(NewWords(), "evaluate", rows)
    assert len(texts(page)) == 4
    assert texts(page, ".text .labelled-span") == ["ten"]


def test_ten_thousand_rows_are_paged_and_searchable(report):
    page = report(NewWords(), "check", claims(*(f"Ferry {n} leaves." for n in range(10_000))))
    assert len(texts(page)) == 50
    page.click("#next")
    assert (page.text_content("#page"), texts(page)[0]) == ("Page 2 of 200", "Ferry 50 leaves.")
    page.fill("#search", "ferry 9999")
    assert texts(page) == ["Ferry 9999 leaves."]


def test_an_answer_is_one_text_with_its_evidence_on_demand(report):
    answer, question = f"{TRUE}\n\n{WORSE}", "When does the ferry leave, and " + "how much " * 9 + "is it?"
    passages = ["The harbour opens early.", f"{TRUE}\nIt is late.", "Tickets cost five pounds."]
    row = {"question": question, "claim": answer, "context": passages, "notes": "long " * 500}
    page = report(NewWords(), "check", [row])
    assert texts(page, ".question") == [f"Question: {question}"]
    assert (texts(page), texts(page, ".text .suspect"), texts(page, ".text mark")) == (
        [answer],
        [WORSE],
        ["ten euros"],
    )
    assert not page.is_visible(".evidence >> nth=0")

    page.click("text=Evidence, worst sentence first")
    assert texts(page, ".statement") == [f"✕ 0.70 {WORSE}", f"0.10 {TRUE}"]
    quotes = page.locator(".evidence").all_inner_texts()  # As laid out, so with only the breaks that show.
    assert quotes == [f"Passage 3 of 3: {passages[2]}", f"Passage 2 of 3: {passages[1]}"]
    (notes,) = texts(page, ".field")
    assert notes.startswith("notes: long long")
    assert notes.endswith("(499 more characters)")
    assert "Words have a threshold of their own" in page.text_content("#legend")


def test_evidence_in_a_long_list_of_passages(report):
    filler = "Zzz zzz zzz zzz zzz zzz zzz. " * 300
    context = [filler, f"{filler}{TRUE} {filler}", f"😀. Tickets cost five pounds. {filler}"]
    page = report(NewWords(), "check", [{"claim": f"{WORSE} {FALSE}", "context": context}])
    assert texts(page, ".evidence mark") == ["Tickets cost five pounds.", TRUE]
    assert texts(page, ".context b") == ["Passage 2 of 3: ", "Passage 3 of 3: "]


def test_warnings_stand_apart(report):
    class Doubtful(NewWords):
        def score(self, *arguments):
            for result in super().score(*arguments):
                yield dataclasses.replace(result, warnings=("it is odd",) if result.row else ())

    page = report(Doubtful(), "check", claims(FALSE, TRUE))
    assert texts(page, ".warning") == ["Warning: row 1: it is odd", "Warning: it is odd"]
    page.select_option("#show", "warned")
    assert texts(page) == [TRUE]


def test_search_matches_are_marked_and_unfolded(report):
    page = report(NewWords(), "check", claims("It (a+b) leaves at noon.", WORSE))
    page.fill("#search", "(A+B)  leaves at no")
    assert "".join(texts(page, ".text .match")) == "(a+b) leaves at no"
    assert page.locator("details[open]").count() == 0
    page.fill("#search", "five pounds")
    assert page.is_visible(".evidence .match >> nth=0")


def test_search_finds_all_of_the_context_however_its_marks_are_typed(report):
    context = f"The pier’s “café” opens 9–5. {TRUE} {'Zzz zzz zzz. ' * 300}Dogs aren't allowed."
    page = report(NewWords(), "check", [*claims(WORSE), {"claim": FALSE, "context": context}])
    for query, place in {'pier\'s "café" opens 9-5': ".evidence", "dogs aren’t": ".context"}.items():
        page.fill("#search", query)
        assert texts(page) == [FALSE]
        assert is_in_view(page, f"{place} .match")


@pytest.mark.parametrize("listed", [False, True])
def test_the_whole_context_opens_at_the_worst_sentences_evidence(report, listed):
    passages = [TRUE, *["Zzz zzz zzz.\n" * 20] * 5, "Tickets cost five pounds.", "Zzz zzz zzz.\n" * 40]
    row = {"claim": f"{TRUE} {WORSE}", "context": passages if listed else " ".join(passages)}
    page = report(NewWords(), "check", [row])
    page.click("text=Whole context")
    assert is_in_view(page, ".context mark:text('Tickets')")


def test_a_text_that_is_cut_says_so_and_opens(report):
    page = report(NewWords(), "check", claims(FALSE, question="When does it leave? " * 25))
    assert texts(page, ".unclip") == []
    page.set_viewport_size(PHONE)
    page.click("text=Show the whole question")
    assert page.eval_on_selector(".question", "box => box.scrollHeight === box.clientHeight")


def test_a_flag_shows_on_text_that_seems_to_assert_nothing(report):
    class Abstaining(NewWords):
        def score(self, *arguments):
            for result in super().score(*arguments):
                sentences = tuple(dataclasses.replace(each, checkable=False) for each in result.sentences)
                yield dataclasses.replace(result, abstained=True, sentences=sentences)

    page = report(Abstaining(), "check", claims(TRUE, FALSE))
    assert texts(page, "strong.verdict") == ["✕ Flagged", "– Abstained"]
    assert "abstained" in page.text_content(".headline")
    assert [texts(page, f".text {kind}") for kind in (".suspect", "mark", ".unchecked")] == [
        [FALSE],
        ["noon"],
        [TRUE],
    ]
    assert texts(page, ".flagged .evidence mark") == [TRUE]
    for choice, shown in {"flagged": [FALSE], "abstained": [FALSE, TRUE]}.items():
        page.select_option("#show", choice)
        assert texts(page) == shown


def test_back_pages_and_reset(report, tmp_path):
    rows = [*claims(*(f"Ferry {n} leaves." for n in range(120)), system="a"), *claims(TRUE, system="b")]
    page = report(NewWords(), "check", rows, "--group-by", "system")

    def view():
        values = [page.input_value(f"#{name}") for name in ("search", "show", "group", "threshold")]
        return values, page.text_content("#page"), page.text_content("#count"), texts(page)

    start = view()
    assert page.evaluate("document.body.scrollHeight") < 7000
    page.fill("#search", "ferry")
    page.select_option("#show", "flagged")
    page.select_option("#group", "a")
    page.fill("#threshold", "0.6")
    page.click(".pager >> nth=1 >> text=Next")
    assert page.evaluate("document.activeElement.id") == "next"
    assert 0 < page.locator("#next").bounding_box()["y"] < 300
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.textContent") == "Page 3 of 3"

    chosen = view()
    page.goto("about:blank")
    page.go_back()
    assert view() == chosen
    page.click("#reset")
    assert view() == start


def test_missed_words_are_marked_and_counted_as_words(report):
    text = "Turn left, then right at the sofa."
    row = {**ROUTE, "instruction": text, "spans": [[5, 9], [16, 21], [29, 33]], "labels": [1, 1, 0]}
    page = report(LeftIsWrong(), "evaluate", [row], *SCENE, "--hallucinated-label", "1")
    marked = [texts(page, f".text {kind}") for kind in ("mark", ".missed", ".candidate")]
    assert marked == [["left"], ["right"], ["sofa"]]
    assert "3 labelled words. The share flagged counts 1 rows" in page.text_content("#counts-note")
    page.select_option("#show", "misses")
    assert "They hold 1 such word." in page.text_content("#count")


def test_the_view_ahead_at_each_step(report, tmp_path):
    pytest.importorskip("py360convert")
    for name in ROUTE["path"][:2]:
        save(tmp_path / f"pictures/cottage/{name}.png", equirectangular(compass))
    row = ROUTE | {"instruction": "Turn left.", "spans": [[5, 9]]}
    page = report(LeftIsWrong(), "check", [row], *SCENE, "--panoramas", tmp_path / "pictures")
    assert texts(page, ".views figcaption") == ["1: straight", "2: right 90°", "3: stop"]
    assert page.eval_on_selector_all(".views img", "all => all.map((img) => img.naturalWidth)") == [160, 160]
    assert texts(page, ".views .warning") == ["there is no picture of kitchen_table"]


def test_each_walk_is_drawn_beside_the_intended_path(page, tmp_path):
    row = ROUTE | {"instruction": "Walk <b>left</b>."}
    file, path = (
        write_rows(tmp_path / "in.jsonl", [row | {"path": ["nowhere"]}, row]),
        tmp_path / "report.html",
    )
    models = [f"--model={STORED / name}" for name in ("model-v1-tracker", "model-v1-vln-bert")]
    assert main(["follow", str(file), *models, *SCENE_FLAGS, "--report", str(path)]) == 1
    page.goto(path.as_uri())
    assert texts(page)[0] == row["instruction"]
    assert page.locator("svg .stop").count() == len(ROUTE["path"])
    assert texts(page, "svg .follower") == ["A", "B"]
    assert "nowhere" in page.text_content(".row.unscored")


def test_walks_come_worst_first_and_can_be_searched_and_filtered(page, tmp_path):
    def followed(text, **scores):
        walk = {"model": "m", "trajectory": ROUTE["path"][:2], "stopped": text != "Lost.", **scores}
        fields = {"row": 0, "item": None, "id": None, "status": "ok", "error": None, "instruction": text}
        return ROUTE | fields | {"walks": [walk], "follower_success": scores.get("success")}

    rows = [
        followed("No goal."),
        followed("Don’t stray.", success=True, ndtw=1.0, navigation_error=0.0),
        followed("Near.", success=False, ndtw=0.6, navigation_error=3.5),
        followed("Detour.", success=True, ndtw=0.5, navigation_error=1.0),
        followed("Lost.", success=False, ndtw=0.1, navigation_error=9.0),
    ]
    write_walks_report(tmp_path / "report.html", rows, None, Buildings(BUILDING / "connectivity"), name="in")
    page.goto((tmp_path / "report.html").as_uri())
    assert texts(page) == ["Lost.", "Near.", "Detour.", "Don’t stray.", "No goal."]
    expected = {"missed": ["Lost.", "Near."], "unfinished": ["Lost."], "reached": ["Detour.", "Don’t stray."]}
    for choice, shown in expected.items():
        page.select_option("#show", choice)
        assert texts(page) == shown
    page.fill("#search", "don't")
    assert (texts(page), texts(page, ".match")) == (["Don’t stray."], ["Don’t"])
