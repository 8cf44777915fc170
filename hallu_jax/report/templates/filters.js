// Which rows of the report a view shows, and what its search reads.

const labelFilters = {
  alarms: isAlarm,
  misses: isMiss,
  errors: (label, threshold) => flagsLabel(label, threshold) !== label.hallucinated,
  differ: isDisputed,
};
const chosenLabels = (row, view) => row.labels.filter((label) => labelFilters[view.show](label, view.threshold));

function isShown(row, view) {
  if (view.show in labelFilters) return chosenLabels(row, view).length > 0;
  if (view.show === "warned") return row.warnings.length > 0;
  if (view.show === "abstained") return row.abstained;
  return view.show === "all" || stateOf(row, view.threshold) === view.show;
}

function searchedTexts(row) {
  const context = row.passages.map((number) => data.passages[number]);
  return [row.name, row.question, row.text, row.error, ...row.warnings, ...row.fields, ...context];
}

function countDetails(rows, view) {
  const flagged = rows.filter((row) => stateOf(row, view.threshold) === "flagged").length;
  const labels = view.show in labelFilters ? rows.flatMap((row) => chosenLabels(row, view)) : [];
  const words = labels.filter((label) => label.text !== null);
  return `${flagged.toLocaleString("en")} of them flagged.` +
    (words.length ? ` They hold ${counted(words.length, "such word")}.` : "") +
    (view.threshold !== data.threshold ? " The figures above keep the run's own threshold." : "");
}
