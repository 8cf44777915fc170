// One row. Users' text only ever becomes text nodes. Offsets count code points, hence Array.from.

const AROUND_EVIDENCE = 110;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

// The characters from start to end, with each span wrapped. Of overlapping spans, the first wins.
function highlighted(characters, {start, end}, spans, wrap) {
  const parts = [];
  let done = start;
  for (const span of [...spans].sort((a, b) => a.start - b.start)) {
    const from = Math.max(span.start, done), to = Math.min(span.end, end);
    if (from >= to) continue;
    parts.push(characters.slice(done, from).join(""), wrap(span, characters.slice(from, to).join("")));
    done = to;
  }
  return [...parts, characters.slice(done, end).join("")];
}

const overlap = (a, b) => a.start < b.end && b.start < a.end;
const whole = (characters) => ({start: 0, end: characters.length});
const mark = (_, text) => element("mark", "", text);

function card(row, threshold) {
  const state = row.score === null ? "unscored" : row.score >= threshold ? "flagged" : "passed";
  const verdict = {unscored: "? Not scored", flagged: "✕ Flagged", passed: "✓ Not flagged"}[state];
  const heading = element("p", "heading",
    element("strong", "verdict", verdict),
    row.score !== null && element("strong", "", row.score.toFixed(2)),
    [row.name, ...row.fields].map((tag) => element("span", "note", tag)));
  const characters = Array.from(row.text);
  let body;
  if (state === "unscored") body = [element("p", "verdict", row.error), element("blockquote", "", row.text)];
  else if (row.sentences.length) body = claimBody(row, characters, threshold);
  else body = scoredText(characters, whole(characters), row.words, (word) => word.p_hallucinated >= threshold);
  const main = element("div", "", heading, body, heatMap(row, characters), labelLines(row, threshold));
  return element("article", `row ${state}`, main, row.route && routeFigure(row.route));
}

function describe(word) {
  const facts = [word.type, word.p_hallucinated.toFixed(2)].filter(Boolean).join(", ");
  const options = word.kind === "replace" && word.suggestions?.length ? ` with ${word.suggestions.join(" / ")}` : "";
  return `${word.text} (${facts}${word.kind ? `; ${word.kind}${options}` : ""})`;
}

function scoredText(characters, range, words, isFlagged) {
  const scored = words.filter((word) => "p_hallucinated" in word && overlap(word, range));
  const flagged = scored.filter(isFlagged);
  const candidates = scored.filter((word) => word.type && !flagged.some((other) => overlap(word, other)));
  const wrap = (word, text) => {
    const node = isFlagged(word) ? mark(word, text) : element("span", "candidate", text);
    return Object.assign(node, {title: describe(word)});
  };
  return [
    element("p", "text", highlighted(characters, range, [...flagged, ...candidates], wrap)),
    flagged.length > 0 && element("p", "note", `Flagged words: ${flagged.map(describe).join(", ")}`),
  ];
}

function claimBody(row, characters, threshold) {
  const context = Array.from(data.contexts[row.context]);
  const parts = row.sentences.flatMap((sentence) => {
    const flagged = sentence.score >= threshold;
    // A claim's words have a threshold of their own; the slider moves only the sentence's.
    const lines = scoredText(characters, sentence, row.words, (word) => flagged && word.hallucinated);
    const score = ` (${flagged ? "flagged, " : ""}${sentence.score.toFixed(2)})`;
    if (row.sentences.length > 1) lines[0].append(element("span", flagged ? "note wrong" : "note", score));
    return [...lines, ...neighbours(sentence.evidence).map((spans) => evidenceQuote(context, spans))];
  });
  if (!context.length) return parts;
  const title = row.cut ? "More of the context (too long to include whole)" : "Whole context";
  const evidence = row.sentences.flatMap((sentence) => sentence.evidence);
  const text = element("blockquote", "", highlighted(context, whole(context), evidence, mark));
  return [...parts, element("details", "", element("summary", "", title), text)];
}

// Spans whose surroundings would overlap are quoted together.
function neighbours(spans) {
  const groups = [];
  let reach = -Infinity;
  for (const span of [...spans].sort((a, b) => a.start - b.start)) {
    if (span.start > reach) groups.push([]);
    groups.at(-1).push(span);
    reach = Math.max(reach, span.end + 2 * AROUND_EVIDENCE);
  }
  return groups;
}

function evidenceQuote(context, spans) {
  const span = {start: spans[0].start, end: Math.max(...spans.map((each) => each.end))};
  let start = Math.max(span.start - AROUND_EVIDENCE, 0);
  let end = Math.min(span.end + AROUND_EVIDENCE, context.length);
  while (start > 0 && start < span.start && context[start - 1] !== " ") start++;
  while (end < context.length && end > span.end && context[end] !== " ") end--;
  const text = highlighted(context, {start, end}, spans, mark);
  return element("blockquote", "evidence", "Evidence: ", start > 0 && "… ", text, end < context.length && " …");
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

const isAlarm = (label, threshold) => label.score >= threshold && !label.hallucinated;
const isMiss = (label, threshold) => label.score < threshold && label.hallucinated;

function labelLines(row, threshold) {
  return row.labels.map((label) => {
    const mistake = isAlarm(label, threshold) ? "False positive: " : isMiss(label, threshold) ? "False negative: " : "";
    if (label.text !== null && !mistake && !label.hallucinated && label.other === null) return null;
    const what = label.text === null ? "" : `“${label.text}” (${label.score.toFixed(2)}) is `;
    const other = label.other === null ? "" : `; the other model differs (${label.other.toFixed(2)})`;
    const text = `${mistake}${what}labelled ${label.hallucinated ? "hallucinated" : "faithful"}${other}`;
    return element("p", mistake ? "note wrong" : "note", text);
  });
}
