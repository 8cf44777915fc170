// Users' text only ever becomes text nodes. Offsets count code points, hence Array.from.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

const overlap = (a, b) => a.start < b.end && b.start < a.end;
const whole = (characters) => ({start: 0, end: characters.length});
const mark = (_, text) => element("mark", "", text);
const folded = (title, ...children) => element("details", "", element("summary", "", title), ...children);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// The characters from start to end, with each span wrapped. Of overlapping spans, the first wins.
function highlighted(characters, {start, end}, spans, wrap) {
  const parts = [];
  let done = start;
  for (const span of [...spans].sort((a, b) => a.start - b.start)) {
    const from = Math.max(span.start, done), to = Math.min(span.end, end);
    if (from >= to) continue;
    const text = characters.slice(from, to).join("");
    parts.push(characters.slice(done, from).join(""), wrap(span, text, {start: from, end: to}));
    done = to;
  }
  return [...parts, characters.slice(done, end).join("")];
}

// The search box takes no line break, and a keyboard has only the plain form of these marks.
const LOOKALIKES = [/\s+/g, /['‘’ʼ]/g, /["“”]/g, /[-‐‑–—−]/g];

function searchPattern(query) {
  const literal = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(LOOKALIKES.reduce((pattern, kind) => pattern.replace(kind, () => kind.source), literal), "giu");
}

// Ranges count UTF-16 units of the block's text. One may run through several nodes, as over a flagged word.
function markRanges(block, ranges, className) {
  if (!ranges.length) return;
  const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT), nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  let offset = 0;
  for (const node of nodes) {
    const units = node.data.split("");
    const spans = ranges.map(({start, end}) => ({start: start - offset, end: end - offset}));
    node.replaceWith(...highlighted(units, whole(units), spans, (_, text) => element("span", className, text)));
    offset += units.length;
  }
}
