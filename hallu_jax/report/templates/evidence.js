// What a claim was checked against: each sentence's evidence, worst first, and the whole context.

const AROUND_EVIDENCE = 110;

function evidenceSections(row, characters, threshold) {
  const passages = row.passages.map((number) => Array.from(data.passages[number]));
  const title = (index) => `Passage ${index + 1} of ${passages.length}: `;
  const sentences = row.sentences.filter((sentence) => !isAside(sentence, threshold)).sort((a, b) => b.score - a.score);
  const items = sentences.map((sentence) => {
    const flagged = sentence.score >= threshold;
    const score = `${flagged ? "✕ " : ""}${sentence.score.toFixed(2)} `;
    const quotes = neighbours(sentence.evidence).map((spans) => {
      const index = spans[0].passage;
      return evidenceQuote(row.listed ? title(index) : "Evidence: ", passages[index], spans);
    });
    const text = markedWords(characters, sentence, claimWords(row, sentence, threshold));
    return element("li", "",
      (quotes.length ? row.sentences : sentences).length > 1 && element("p", "statement", element("strong", flagged ? "wrong" : "", score), text),
      quotes.length ? quotes : element("p", "note", "No evidence was found."));
  });

  const evidence = sentences.flatMap((sentence) => sentence.evidence);
  const wrap = (span, text) => element("mark", span === evidence[0] ? "worst" : "", text);
  const context = passages.flatMap((passage, index) => {
    const text = highlighted(passage, whole(passage), evidence.filter((span) => span.passage === index), wrap);
    return passage.length ? element("blockquote", "context", row.listed && element("b", "", title(index)), text) : [];
  });
  return [
    items.length > 0 && folded(items.length > 1 ? "Evidence, worst sentence first" : "Evidence", element("ol", "", items)),
    context.length > 0 && folded(row.cut ? "More of the context (too long to include whole)" : "Whole context", element("div", "passages", context)),
  ];
}

// Spans whose surroundings would overlap are quoted together.
function neighbours(spans) {
  const groups = [];
  let reach = -Infinity;
  for (const span of [...spans].sort((a, b) => a.passage - b.passage || a.start - b.start)) {
    if (span.passage !== groups.at(-1)?.[0].passage) reach = -Infinity;
    if (span.start > reach) groups.push([]);
    groups.at(-1).push(span);
    reach = Math.max(reach, span.end + 2 * AROUND_EVIDENCE);
  }
  return groups;
}

function evidenceQuote(title, passage, spans) {
  const span = {start: spans[0].start, end: Math.max(...spans.map((each) => each.end))};
  let start = Math.max(span.start - AROUND_EVIDENCE, 0);
  let end = Math.min(span.end + AROUND_EVIDENCE, passage.length);
  while (start > 0 && start < span.start && /\S/.test(passage[start - 1])) start++;
  while (end < passage.length && end > span.end && /\S/.test(passage[end])) end--;
  const text = highlighted(passage, {start, end}, spans, mark);
  return element("blockquote", "evidence", element("b", "", title), start > 0 && "… ", text, end < passage.length && " …");
}
