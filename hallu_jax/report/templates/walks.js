// An instruction with its followers' walks, and which instructions a view shows.

function rowName(row) {
  return [`row ${row.row}`, row.item !== null && `instruction ${row.item}`, row.id !== null && `(${row.id})`].filter(Boolean).join(" ");
}

const FILTERS = {
  all: () => true,
  missed: (row) => row.walks.some((walk) => walk.success === false),
  reached: (row) => !row.error && row.walks.every((walk) => walk.success),
  unfinished: (row) => row.walks.some((walk) => !walk.stopped),
  unscored: (row) => row.error !== null,
};
const isShown = (row, view) => FILTERS[view.show](row);
const searchedTexts = (row) => [rowName(row), row.route?.scan, row.instruction, row.error];
const countDetails = (rows) => `${rows.filter(FILTERS.missed).length.toLocaleString("en")} of them with a missed goal.`;

function walkLine(walk, number) {
  const scores = "success" in walk
    ? [walk.success ? "✓ reached the goal" : "✕ missed the goal", `${walk.navigation_error.toFixed(1)} m away`, `nDTW ${walk.ndtw.toFixed(2)}`]
    : [];
  const facts = [...scores, ...(walk.stopped ? [] : ["ran out of moves"])];
  return element("p", "note", element("b", "", `${walkLetter(number)}: `), [walk.model, ...facts].join(" · "));
}

function card(row) {
  const state = row.error ? "unscored" : FILTERS.missed(row) ? "flagged" : "passed";
  const main = element("div", "",
    element("p", "heading", [rowName(row), row.route?.scan].map((tag) => tag && element("span", "note tag", tag))),
    row.error && element("p", "verdict", row.error),
    element("p", "text", row.instruction),
    row.walks.map(walkLine));
  return element("article", `row ${state}`, main, row.route && routeFigure(row.route));
}
