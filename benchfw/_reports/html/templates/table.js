// The table of cases: its filter, its order and how much of it is shown.

const PAGE = 25;
const MOST_HINTED = 12;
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

function order(a, b) {
  const numeric = data.columns[table.column].numeric;
  const [x, y] = [a, b].map((i) => (numeric ? data.rows[i].keys[table.column] : data.rows[i].cells[table.column] || null));
  // A case without a figure is neither the fastest nor the slowest.
  if (x === null || y === null) return (x === null) - (y === null);
  return (numeric ? x - y : collator.compare(x, y)) * (table.descending ? -1 : 1);
}

function showTable() {
  const indices = matches();
  if (table.column !== null) indices.sort(order);
  if (table.failedFirst) indices.sort((a, b) => failed(b) - failed(a));
  const shown = indices.slice(0, table.limit);
  byId("table").tBodies[0].replaceChildren(...shown.map((index) => {
    const row = data.rows[index];
    const cells = row.cells.map((text, i) => make(
      "td", { className: data.columns[i].numeric ? "number" : "" },
      i ? text : make("button", { className: "link", onclick: () => openCase(index) }, text),
    ));
    return make("tr", { className: failed(index) ? "failed" : "" }, ...cells);
  }));
  byId("count").value = `${indices.length.toLocaleString("en")} of ${data.rows.length.toLocaleString("en")}`;
  byId("hint").textContent = indices.length || !data.rows.length ? "" : hint();
  byId("failed-first").ariaPressed = String(table.failedFirst);
  byId("more").hidden = shown.length === indices.length;
  byId("more").textContent = `Show more (${indices.length - shown.length} left)`;
  [...byId("table").tHead.rows[0].cells].forEach((cell, i) => {
    cell.ariaSort = i !== table.column ? null : table.descending ? "descending" : "ascending";
  });
}

function sortBy(column) {
  Object.assign(table, { descending: table.column === column && !table.descending, column });
  showTable();
}

function filterBy(text) {
  // Setting it while the reader types would move the caret.
  if (byId("filter").value !== text) byId("filter").value = text;
  Object.assign(table, { filter: text, limit: PAGE });
  showTable();
}

byId("table").tHead.append(make("tr", {}, ...data.columns.map((column, i) => make(
  "th", { scope: "col", className: column.numeric ? "number" : "" },
  make("button", { className: "link", onclick: () => sortBy(i) }, column.name),
))));
byId("failed-first").hidden = !data.rows.some((_, index) => failed(index));
byId("failed-first").onclick = () => { table.failedFirst = !table.failedFirst; showTable(); };
byId("more").onclick = () => {
  const first = table.limit;
  table.limit *= 4;
  showTable();
  // The button has moved out of sight or is gone, so the keyboard goes on at the first new row.
  byId("table").tBodies[0].rows[first].querySelector("button").focus();
};
