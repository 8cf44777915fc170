// Search, filters, the threshold slider and pages. Only one page of rows is ever in the document.

const PAGE_SIZE = 50;
const byId = (id) => document.getElementById(id);
let threshold = data.threshold;
let page = 0;

const filters = {
  all: () => true,
  flagged: (row) => row.score !== null && row.score >= threshold,
  passed: (row) => row.score !== null && row.score < threshold,
  unscored: (row) => row.score === null,
  alarms: (row) => row.labels.some((label) => isAlarm(label, threshold)),
  misses: (row) => row.labels.some((label) => isMiss(label, threshold)),
  errors: (row) => filters.alarms(row) || filters.misses(row),
  differ: (row) => row.labels.some((label) => label.other !== null),
};

function searchable(row) {
  if (row.searchable === undefined) {
    const context = data.contexts[row.context];
    const characters = /[\ud800-\udfff]/.test(context) ? Array.from(context) : null;
    const quote = ({start, end}) => characters?.slice(start, end).join("") ?? context.slice(start, end);
    const evidence = row.sentences.flatMap((sentence) => sentence.evidence.map(quote));
    row.searchable = [row.name, row.text, row.error, ...row.fields, ...evidence].join("\n").toLowerCase();
  }
  return row.searchable;
}

function show(wantedPage) {
  const query = byId("search").value.trim().toLowerCase();
  const group = byId("group")?.value;
  const rows = data.rows
    .filter(filters[byId("show").value])
    .filter((row) => (!group || row.group === group) && (!query || searchable(row).includes(query)));
  const pages = Math.max(Math.ceil(rows.length / PAGE_SIZE), 1);
  page = wantedPage;
  const visible = rows.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
  byId("rows").replaceChildren(...visible.map((row) => card(row, threshold)));

  const count = (list) => list.length.toLocaleString("en");
  const moved = threshold !== data.threshold;
  byId("count").textContent =
    `${count(rows)} of ${count(data.rows)} rows match, ${count(rows.filter(filters.flagged))} of them flagged.` +
    (moved ? " The figures above keep the run's own threshold." : "");
  byId("threshold-value").textContent = threshold.toFixed(3);
  byId("reset").disabled = !moved;
  byId("page").textContent = `Page ${page + 1} of ${pages}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
}

function setThreshold(value) {
  byId("threshold").value = threshold = value;
  show(0);
}

function turnPage(by) {
  show(page + by);
  byId("list").scrollIntoView();
}

for (const id of ["search", "show", "group"]) byId(id)?.addEventListener("input", () => show(0));
byId("threshold").addEventListener("input", (event) => setThreshold(Number(event.target.valueAsNumber.toFixed(3))));
byId("reset").addEventListener("click", () => setThreshold(data.threshold));
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
setThreshold(data.threshold);
