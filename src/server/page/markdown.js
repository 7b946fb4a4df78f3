// The common part of Markdown, as DOM nodes. Text only ever becomes text nodes, so a model cannot write markup.

const FENCE = /^\s*(`{3,}|~{3,})\s*([^`\s]*)[^`]*$/;
const HEADING = /^(#{1,6})\s+(.*)$/;
const RULE = /^\s*([-*_])(\s*\1){2,}\s*$/;
const QUOTE = /^\s*> ?/;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)])\s+/;
const TABLE_RULE = /^[\s|:]*-[-\s|:]*$/;
const DEEPEST = 12;

const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_[\]()#|~])/,
    /(?<ticks>`+)(?<code>[^`]+)\k<ticks>/,
    /\*\*(?<strong>\S.{0,999}?)\*\*/,
    /~~(?<del>\S.{0,999}?)~~/,
    /\*(?<em>[^\s*](?:[^*\n]{0,999}[^\s*])?)\*/,
    /\b_(?<underscored>[^_\n]{1,999})_\b/,
    /\[(?<label>[^[\]\n]{1,999})\]\((?<url>https?:\/\/[^\s)]{1,2000})\)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

export function element(tag, properties, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

function inlineNode({ escaped, code, strong, del, em, underscored, label, url }) {
  if (escaped) return escaped;
  if (code) return element("code", {}, [code]);
  if (url) return element("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, [label]);
  if (strong) return element("strong", {}, inline(strong));
  return del ? element("del", {}, inline(del)) : element("em", {}, inline(em ?? underscored));
}

function inline(text) {
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(done, match.index), inlineNode(match.groups));
    done = match.index + match[0].length;
  }
  return [...nodes, text.slice(done)];
}

class Lines {
  constructor(lines) {
    this.lines = lines;
    this.at = 0;
  }

  peek(ahead = 0) {
    return this.lines[this.at + ahead];
  }

  take() {
    return this.lines[this.at++];
  }

  takeWhile(test) {
    const first = this.at;
    while (this.peek() !== undefined && test(this.peek())) this.at++;
    return this.lines.slice(first, this.at);
  }
}

function codeBlock(lines) {
  const [, fence, language] = lines.take().match(FENCE);
  const code = lines.takeWhile((line) => !line.trim().startsWith(fence)).join("\n");
  lines.take();
  const copy = element("button", { type: "button", onclick: () => navigator.clipboard.writeText(code) }, ["Copy"]);
  copy.hidden = !navigator.clipboard;
  const caption = element("figcaption", {}, [element("span", {}, [language]), copy]);
  return element("figure", {}, [caption, element("pre", {}, [element("code", {}, [code])])]);
}

function list(lines, depth) {
  const isNumbered = (line) => /\d/.test(line.match(ITEM)[2]);
  const first = lines.peek();
  const node = isNumbered(first) ? element("ol", { start: parseInt(first, 10) }) : element("ul");
  while (ITEM.test(lines.peek() ?? "") && isNumbered(lines.peek()) === isNumbered(first)) {
    const [marker, indent] = lines.peek().match(ITEM);
    const opening = lines.take().slice(marker.length);
    const rest = lines.takeWhile((line) => !line.trim() || line.search(/\S/) > indent.length);
    const inner = rest.map((line) => line.slice(Math.min(marker.length, line.search(/\S|$/))));
    node.append(element("li", {}, blocks([opening, ...inner], depth + 1)));
  }
  return node;
}

function table(lines) {
  const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  const row = (line, tag) => element("tr", {}, cells(line).map((cell) => element(tag, {}, inline(cell.trim()))));
  const head = row(lines.take(), "th");
  lines.take();
  return element("table", {}, [head, ...lines.takeWhile((line) => line.includes("|")).map((line) => row(line, "td"))]);
}

function startsTable(lines) {
  return lines.peek().includes("|") && lines.peek(1)?.includes("|") && TABLE_RULE.test(lines.peek(1));
}

function block(lines, depth) {
  const line = lines.peek();
  if (FENCE.test(line)) return codeBlock(lines);
  if (startsTable(lines)) return table(lines);
  if (HEADING.test(line)) {
    const [, marks, title] = lines.take().match(HEADING);
    return element(`h${Math.min(marks.length + 1, 4)}`, {}, inline(title));
  }
  if (RULE.test(line)) {
    lines.take();
    return element("hr");
  }
  if (depth < DEEPEST && ITEM.test(line)) return list(lines, depth);
  if (depth < DEEPEST && QUOTE.test(line)) {
    const quoted = lines.takeWhile((next) => QUOTE.test(next)).map((next) => next.replace(QUOTE, ""));
    return element("blockquote", {}, blocks(quoted, depth + 1));
  }
  const goesOn = (next) =>
    next.trim() && !startsTable(lines) && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(next));
  return element("p", {}, inline([lines.take(), ...lines.takeWhile(goesOn)].join("\n")));
}

function blocks(texts, depth) {
  const lines = new Lines(texts);
  const nodes = [];
  while (lines.peek() !== undefined) {
    if (lines.peek().trim()) nodes.push(block(lines, depth));
    else lines.take();
  }
  return nodes;
}

export function renderMarkdown(text) {
  return blocks(text.split(/\r?\n/), 0);
}
