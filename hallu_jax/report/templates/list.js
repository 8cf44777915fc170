// Search, filters, the threshold slider and pages. Only one page of rows is ever in the document.
// Each kind of page brings its own `card`, `isShown`, `searchedTexts` and `countDetails`.

const PAGE_SIZE = 50;
const SEARCHED = ".tag, .question, .text, .warning, p.verdict, blockquote";
const SCROLLED = ".question, .text, .passages, .evidence, .field";
const byId = (id) => document.getElementById(id);

// The controls and the list are both drawn from this. The history keeps it for the browser's Back.
const START = {search: "", show: "all", group: "", threshold: data.threshold, page: 0};
let view = START;

function showMatches(article, pattern) {
  for (const block of article.querySelectorAll(SEARCHED)) {
    const matches = [...block.textContent.matchAll(pattern)];
    markRanges(block, matches.map((match) => ({start: match.index, end: match.index + match[0].length})), "match");
  }
  const fold = article.querySelector(".match")?.closest("details");
  if (fold) fold.open = true;
}

// A long text scrolls within its card, and starts at what the reader is looking for.
function scrollToMarks(parent) {
  for (const box of parent.querySelectorAll(SCROLLED)) {
    const target = [".match", "mark.worst", "mark, .suspect", ".labelled-span"].map((kind) => box.querySelector(kind)).find(Boolean);
    if (target) box.scrollTop = target.offsetTop - box.clientHeight / 3;
  }
}

// Many systems hide scroll bars, so a text that goes on says so. Turning a phone changes which do.
function offerWholeTexts() {
  for (const button of byId("rows").querySelectorAll(".unclip")) button.remove();
  for (const box of byId("rows").querySelectorAll(".question, .text")) {
    if (box.scrollHeight <= box.clientHeight + 1) continue;
    const button = element("button", "unclip", `… Show the whole ${box.matches(".question") ? "question" : "text"}`);
    button.addEventListener("click", () => {
      box.style.maxHeight = "none";
      button.remove();
    });
    box.after(button);
  }
}

function show(change) {
  view = {...view, page: 0, ...change};
  const pattern = view.search.trim() && searchPattern(view.search.trim());
  const isFound = (row) => !pattern || searchedTexts(row).some((text) => text && text.search(pattern) >= 0);
  const rows = data.rows.filter((row) => isShown(row, view) && (!view.group || row.group === view.group) && isFound(row));
  const pages = Math.max(Math.ceil(rows.length / PAGE_SIZE), 1);
  const cards = rows.slice(view.page * PAGE_SIZE, (view.page + 1) * PAGE_SIZE).map((row) => card(row, view.threshold));
  if (pattern) for (const article of cards) showMatches(article, pattern);
  byId("rows").replaceChildren(...cards);
  scrollToMarks(byId("rows"));
  offerWholeTexts();

  for (const id of ["search", "show", "group", "threshold"]) {
    if (byId(id) && byId(id).value !== view[id]) byId(id).value = view[id];
  }
  byId("count").textContent = `${rows.length.toLocaleString("en")} of ${counted(data.rows.length, "row")} match, ${countDetails(rows, view)}`;
  if (byId("threshold")) byId("threshold-value").textContent = view.threshold.toFixed(3);
  byId("reset").disabled = Object.keys(START).every((key) => view[key] === START[key]);
  for (const pager of document.querySelectorAll(".pager")) {
    const [previous, label, next] = pager.children;
    label.textContent = `Page ${view.page + 1} of ${pages}`;
    previous.disabled = view.page === 0;
    next.disabled = view.page === pages - 1;
    pager.hidden = pages === 1;
  }
  history.replaceState(view, "");
}

// Focus goes to the top pager, so that the keyboard carries on from where the eye does.
function turnPage(by) {
  show({page: view.page + by});
  const button = byId(by > 0 ? "next" : "previous");
  (button.disabled ? byId("page") : button).focus({preventScroll: true});
  byId("list").scrollIntoView();
}

for (const id of ["search", "show", "group"]) byId(id)?.addEventListener("input", () => show({[id]: byId(id).value}));
byId("threshold")?.addEventListener("input", (event) => show({threshold: Number(event.target.valueAsNumber.toFixed(3))}));
byId("rows").addEventListener("toggle", (event) => scrollToMarks(event.target), {capture: true});
addEventListener("resize", offerWholeTexts);
byId("reset").addEventListener("click", () => {
  show(START);
  byId("search").focus();
});
for (const pager of document.querySelectorAll(".pager")) {
  pager.firstElementChild.addEventListener("click", () => turnPage(-1));
  pager.lastElementChild.addEventListener("click", () => turnPage(1));
}
// A reload starts afresh, as it may bring another run's report under the same name.
show(performance.getEntriesByType("navigation")[0]?.type === "back_forward" ? history.state : START);
