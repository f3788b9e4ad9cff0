// The table of cases: its filter, its order and how much of it is shown.

const PAGE = 25;
const MOST_HINTED = 12;
// `column` is the name of the one that it is sorted by.
const table = { column: null, descending: false, failedFirst: false, filter: "", limit: PAGE };
const collator = new Intl.Collator("en", { numeric: true });
const searchable = data.rows.map((row) => ({
  tags: row.tags.map((tag) => tag.toLowerCase()),
  text: [row.title, ...row.cells, ...row.tags.map((tag) => tag.slice(tag.indexOf("=") + 1)), row.searched]
    .join("\n").toLowerCase(),
}));

const failed = (index) => data.rows[index].tags.includes("status=failed");
const keyOf = (tag) => tag.slice(0, tag.indexOf("="));
const filterWords = () => table.filter.toLowerCase().replace(/,\s+/g, ",").split(/\s+/).filter(Boolean);

// A test of a row. `engine=pt` is exact, so that it leaves out pt-compile.
function testOf(word) {
  if (!word.includes("=")) return ({ text }) => word.split(",").some((part) => part && text.includes(part));
  const key = keyOf(word);
  // The whole word too, since a value can have commas of its own.
  const wanted = [word, ...word.slice(key.length + 1).split(",").map((value) => `${key}=${value}`)];
  return ({ tags }) => wanted.some((tag) => tags.includes(tag));
}

function matches() {
  const tests = filterWords().map(testOf);
  return [...data.rows.keys()].filter((index) => tests.every((test) => test(searchable[index])));
}

// For a filter that finds nothing: the values of a key that it got wrong, or else the keys.
function hint() {
  const tags = [...new Set(data.rows.flatMap((row) => row.tags))];
  for (const word of filterWords().filter((each) => each.includes("=") && !searchable.some(testOf(each)))) {
    const known = tags.filter((tag) => keyOf(tag).toLowerCase() === keyOf(word));
    const values = known.slice(0, MOST_HINTED).map((tag) => tag.slice(tag.indexOf("=") + 1));
    if (known.length) return `No case matches. The values of ${keyOf(known[0])} are ${values.join(", ")}${known.length > MOST_HINTED ? ", …" : "."}`;
  }
  return `No case matches. Try a word, or KEY=VALUE,VALUE with one of these keys: ${[...new Set(tags.map(keyOf))].join(", ")}.`;
}

function order(column, a, b) {
  const { numeric } = data.columns[column];
  const [x, y] = [a, b].map((i) => (numeric ? data.rows[i].keys[column] : data.rows[i].cells[column] || null));
  // A case without a figure is neither the fastest nor the slowest.
  if (x === null || y === null) return (x === null) - (y === null);
  return (numeric ? x - y : collator.compare(x, y)) * (table.descending ? -1 : 1);
}

// A word that is wider than its column then breaks between its parts, and not inside a number.
const breakable = (word) => make("span", {}, ...word.split(/(?<=[=_/]|\.(?=\D))/).flatMap((part) => [part, make("wbr")]));
const withBreaks = (text) => text.split(/( )/).map((word) => (word.trim() ? breakable(word) : word));

// What is left of a number at the table's edge would read as another: ±7 for ±74%.
function blurCutNumbers() {
  const { rows, parentElement: frame } = byId("table");
  const [first, ...others] = [...rows[0].cells].map((cell) => cell.getBoundingClientRect());
  if (!first) return;
  const edge = frame.getBoundingClientRect().right + 1;
  others.forEach(({ left, right }, i) => {
    const cut = data.columns[i + 1].numeric && (left < first.right - 1 || right > edge);
    [...rows].slice(1).forEach((row) => row.cells[i + 1].classList.toggle("cut", cut));
  });
  frame.classList.toggle("goes-on", others.at(-1)?.right > edge);
  // The first column stays in place, so whatever is scrolled into view must stop beside it.
  frame.style.scrollPaddingLeft = `${first.width}px`;
}

function showTable() {
  const indices = matches();
  const sorted = data.columns.findIndex(({ name }) => name === table.column);
  if (sorted >= 0) indices.sort((a, b) => order(sorted, a, b));
  if (table.failedFirst) indices.sort((a, b) => failed(b) - failed(a));
  const shown = indices.slice(0, table.limit);
  byId("table").tBodies[0].replaceChildren(...shown.map((index) => {
    const row = data.rows[index];
    const cells = row.cells.map((text, i) => make(
      "td", { className: data.columns[i].numeric ? "number" : "" },
      i ? text : make("button", { className: "link", onclick: () => openCase(index) }, ...withBreaks(text)),
    ));
    return make("tr", { className: failed(index) ? "failed" : "" }, ...cells);
  }));
  byId("count").value = `${indices.length.toLocaleString("en")} of ${data.rows.length.toLocaleString("en")}`;
  byId("hint").textContent = indices.length || !data.rows.length ? "" : hint();
  byId("failed-first").ariaPressed = String(table.failedFirst);
  byId("more").hidden = shown.length === indices.length;
  byId("more").textContent = `Show more (${indices.length - shown.length} left)`;
  [...byId("table").tHead.rows[0].cells].forEach((cell, i) => {
    cell.ariaSort = i !== sorted ? null : table.descending ? "descending" : "ascending";
  });
  blurCutNumbers();
}

function changeTable(changes) {
  Object.assign(table, changes);
  showTable();
  remember();
}

const sortBy = (column) => changeTable({ column, descending: table.column === column && !table.descending });

function filterBy(text) {
  // Setting it while the reader types would move the caret.
  if (byId("filter").value !== text) byId("filter").value = text;
  Object.assign(table, { filter: text, limit: PAGE });
  showTable();
}

byId("table").tHead.append(make("tr", {}, ...data.columns.map((column) => make(
  "th", { scope: "col", className: column.numeric ? "number" : "" },
  make("button", { className: "link", onclick: () => sortBy(column.name) }, column.name),
))));
byId("table").parentElement.onscroll = blurCutNumbers;
addEventListener("resize", blurCutNumbers);
// The browser counts a heading that lies under the first column, or half outside, as in view.
byId("table").tHead.addEventListener("focusin", ({ target }) => {
  const cell = target.closest("th");
  if (cell.cellIndex > 0 && target.matches(":focus-visible")) cell.scrollIntoView({ block: "nearest", inline: "nearest" });
});
byId("failed-first").hidden = !data.rows.some((_, index) => failed(index));
byId("failed-first").onclick = () => changeTable({ failedFirst: !table.failedFirst });
byId("more").onclick = () => {
  const first = table.limit;
  changeTable({ limit: 4 * first });
  // The button has moved out of sight or is gone, so the keyboard goes on at the first new row.
  byId("table").tBodies[0].rows[first].querySelector("button").focus();
};
