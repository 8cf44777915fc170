// One row: its verdict, its text with the flagged parts marked, and the rest folded away.

const VERDICTS = {flagged: "✕ Flagged", passed: "✓ Not flagged", abstained: "– Abstained", unscored: "? Not scored"};
const TAG_CHARACTERS = 60, MAX_TAGS = 8;

function stateOf(row, threshold) {
  if (row.score === null) return "unscored";
  return row.score >= threshold ? "flagged" : row.abstained ? "abstained" : "passed";
}

// That a sentence seems to assert nothing never hides its flag.
const isAside = (sentence, threshold) => !sentence.checkable && sentence.score < threshold;

function card(row, threshold) {
  const state = stateOf(row, threshold), characters = Array.from(row.text);
  const tags = row.fields.filter((field) => field.length <= TAG_CHARACTERS).slice(0, MAX_TAGS);
  const others = row.fields.filter((field) => !tags.includes(field)).map((field) => element("blockquote", "field", field));
  const heading = element("p", "heading",
    element("strong", "verdict", VERDICTS[state]),
    row.score !== null && element("strong", "", row.score.toFixed(2)),
    [row.name, ...tags].map((tag) => element("span", "note tag", tag)));
  let body;
  if (state === "unscored") body = [element("p", "verdict", row.error), element("blockquote", "", row.text)];
  else body = (row.sentences.length ? claimText : instructionText)(row, characters, threshold);
  const main = element("div", "",
    heading,
    row.warnings.map((warning) => element("p", "warning", `Warning: ${warning}`)),
    row.question && element("p", "question", element("b", "", "Question: "), row.question),
    body,
    heatMap(row, characters),
    row.route?.views && viewsAhead(row.route),
    labelLines(row, threshold),
    row.spans?.map((span) => element("blockquote", "labelled", element("b", "", "Labelled span: "), characters.slice(...span).join(""))),
    element("div", "more",
      evidenceSections(row, characters, threshold),
      others.length > 0 && folded(counted(others.length, "other field"), others)));
  return element("article", `row ${state}`, main, row.route && routeFigure(row.route));
}

function describe(word) {
  const facts = [word.type, word.p_hallucinated.toFixed(2)].filter(Boolean).join(", ");
  const options = word.kind === "replace" && word.suggestions?.length ? ` with ${word.suggestions.join(" / ")}` : "";
  return `${word.text} (${facts}${word.kind ? `; ${word.kind}${options}` : ""})`;
}

// A claim's words have a threshold of their own; the slider moves only the sentence's.
function claimWords(row, sentence, threshold) {
  return sentence.score >= threshold ? row.words.filter((word) => word.hallucinated && overlap(word, sentence)) : [];
}

function markedWords(characters, range, words) {
  return highlighted(characters, range, words, (word, text) => Object.assign(mark(word, text), {title: describe(word)}));
}

function claimText(row, characters, threshold) {
  const wrap = (sentence, text, range) => {
    const words = markedWords(characters, range, claimWords(row, sentence, threshold));
    const node = element("span", sentence.score >= threshold ? "suspect" : sentence.checkable ? "" : "unchecked", words);
    return Object.assign(node, {title: `sentence score ${sentence.score.toFixed(2)}`});
  };
  const block = element("p", "text", highlighted(characters, whole(characters), row.sentences, wrap));
  const units = (offset) => characters.slice(0, offset).join("").length;
  markRanges(block, row.spans?.map(([start, end]) => ({start: units(start), end: units(end)})) ?? [], "labelled-span");
  return block;
}

function instructionText(row, characters, threshold) {
  const scored = row.words.filter((word) => "p_hallucinated" in word);
  const flagged = scored.filter((word) => word.p_hallucinated >= threshold);
  const missed = row.labels.filter((label) => label.text !== null && isMiss(label, threshold));
  const candidates = scored.filter((word) => ![...flagged, ...missed].some((other) => overlap(word, other)));
  const wrap = (span, text) => {
    if (missed.includes(span)) return Object.assign(element("span", "missed", text), {title: "labelled hallucinated, but not flagged"});
    const node = flagged.includes(span) ? mark(span, text) : element("span", "candidate", text);
    return Object.assign(node, {title: describe(span)});
  };
  return [
    element("p", "text", highlighted(characters, whole(characters), [...flagged, ...missed, ...candidates], wrap)),
    flagged.length > 0 && element("p", "note", `Flagged words: ${flagged.map(describe).join(", ")}`),
  ];
}

function heatMap(row, characters) {
  const words = row.words.filter((word) => "saliency" in word);
  if (!words.length) return [];
  const values = words.map((word) => word.saliency);
  const lowest = Math.min(...values), range = Math.max(...values) - lowest || 1;
  const wrap = (word, text) => {
    const node = Object.assign(element("span", "", text), {title: `saliency ${word.saliency.toPrecision(3)}`});
    node.style.setProperty("--heat", (word.saliency - lowest) / range);
    return node;
  };
  return [
    element("p", "note", "Gaze saliency: where the model looks, not what is wrong. A thicker line is more."),
    element("p", "heat", highlighted(characters, whole(characters), words, wrap)),
  ];
}

const flagsLabel = (label, threshold) => label.score >= threshold;
const isAlarm = (label, threshold) => flagsLabel(label, threshold) && !label.hallucinated;
const isMiss = (label, threshold) => !flagsLabel(label, threshold) && label.hallucinated;
// The slider is the first model's. Each other model keeps its own threshold, as its scores have their own scale.
const dissenters = (label, threshold) => label.others.filter((other) => other.flagged !== flagsLabel(label, threshold));
const isDisputed = (label, threshold) => dissenters(label, threshold).length > 0;

function labelLines(row, threshold) {
  return row.labels.map((label) => {
    const mistake = isAlarm(label, threshold) ? "False positive: " : isMiss(label, threshold) ? "False negative: " : "";
    if (label.text !== null && !mistake && !label.hallucinated && !isDisputed(label, threshold)) return null;
    const what = label.text === null ? "" : `“${label.text}” (${label.score.toFixed(2)}) is `;
    const others = dissenters(label, threshold).map(({model, score, flagged}) =>
      `; ${model} ${flagged ? "flags" : "does not flag"} it (${score.toFixed(2)})`);
    const text = `${mistake}${what}labelled ${label.hallucinated ? "hallucinated" : "faithful"}${others.join("")}`;
    return element("p", mistake ? "note wrong" : "note", text);
  });
}
