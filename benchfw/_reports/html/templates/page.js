// The galleries, the table and a case's details. Text enters the page only as text nodes.

const PAGE = 25;
const byId = (id) => document.getElementById(id);

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function clear(parent) {
  parent.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  parent.replaceChildren();
}

function addFigure(parent, chart, onCase) {
  const plot = make("div", { className: "plot" });
  plot.redraw = () => draw(plot, chart, onCase);
  const caption = make("figcaption", {}, make("strong", {}, chart.title), make("span", {}, chart.subtitle ?? ""));
  const notes = make("ul", { className: "notes" }, ...(chart.notes ?? []).map((note) => make("li", {}, note)));
  parent.append(make("figure", {}, caption, plot, notes));
  plot.redraw();
}

// One chart of a section is drawn at a time, so a large run opens as fast as a small one.
function gallery(parent, entries) {
  const select = make("select", { ariaLabel: "Chart" });
  entries.forEach(([chart]) => select.append(make("option", {}, chart.title)));
  const step = (by, label, text) => make("button", {
    ariaLabel: label, onclick: () => { select.selectedIndex += by; show(); },
  }, text);
  const [back, forth] = [step(-1, "Previous chart", "‹"), step(1, "Next chart", "›")];
  const [place, views, stage] = [make("output"), make("span"), make("div")];
  let view;

  function show() {
    const charts = entries[select.selectedIndex];
    const chosen = charts.find((chart) => chart.view === view) ?? charts[0];
    back.disabled = select.selectedIndex === 0;
    forth.disabled = select.selectedIndex === entries.length - 1;
    place.value = `${select.selectedIndex + 1} of ${entries.length}`;
    views.replaceChildren(...(charts.length < 2 ? [] : charts).flatMap((chart) => [make("button", {
      ariaPressed: String(chart === chosen), onclick: () => { view = chart.view; show(); },
    }, chart.view), " "]));
    clear(stage);
    addFigure(stage, chosen, showCase);
  }

  select.onchange = show;
  const picker = entries.length > 1 ? [select, back, forth, place] : [];
  parent.append(make("div", { className: "controls" }, ...picker, views), stage);
  show();
}

function samplesChart(row) {
  const points = [];
  row.samples.forEach((blocks, process) => {
    blocks.forEach((y, block) => points.push({
      x: process + 0.65 + (0.7 * (block + 0.5)) / blocks.length, y,
      hover: `${y} µs, process ${process + 1}, block ${block + 1}`,
    }));
    points.push(null);
  });
  const x = { title: "process", low: 0.5, high: row.samples.length + 0.5, ticks: row.samples.map((_, i) => [i + 1, `${i + 1}`]) };
  const level = (y) => [{ x: x.low, y }, { x: x.high, y }, null];
  return {
    title: "Samples", subtitle: "The time per call in each block, in the order taken.", x, y: row.scale,
    series: [
      { name: "block", style: 0, joined: true, points },
      { name: "estimate", style: 0, guide: true, points: level(row.time.value) },
      { name: "95% interval", style: 1, guide: true, points: [...level(row.time.low), ...level(row.time.high)] },
    ],
  };
}

function showCase(index) {
  const row = data.rows[index];
  const body = byId("detail-body");
  clear(body);
  byId("detail-title").textContent = row.title;
  body.append(make("dl", {}, ...row.facts.flatMap(([name, text]) => [make("dt", {}, name), make("dd", {}, text)])));
  byId("detail").showModal();
  if (row.samples) addFigure(body, samplesChart(row));
  if (row.history !== null) addFigure(body, data.sections.history[row.history][0]);
  byId("detail").scrollTop = 0;
}

const table = { column: null, descending: false, limit: PAGE };
const collator = new Intl.Collator("en", { numeric: true });
const searchable = data.rows.map((row) => ({
  tags: row.tags.map((tag) => tag.toLowerCase()),
  text: [row.title, ...row.cells, ...row.tags.map((tag) => tag.slice(tag.indexOf("=") + 1)), row.reason ?? ""]
    .join("\n").toLowerCase(),
}));

function matches() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  // `engine=pt` is exact, so that it leaves out pt-compile.
  const found = ({ tags, text }) => words.every((word) => (word.includes("=") ? tags.includes(word) : text.includes(word)));
  return [...data.rows.keys()].filter((index) => found(searchable[index]));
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
  const shown = indices.slice(0, table.limit);
  byId("table").tBodies[0].replaceChildren(...shown.map((index) => {
    const row = data.rows[index];
    const cells = row.cells.map((text, i) => make(
      "td", { className: data.columns[i].numeric ? "number" : "" },
      i ? text : make("button", { className: "link", onclick: () => showCase(index) }, text),
    ));
    return make("tr", { className: row.tags.includes("status=failed") ? "failed" : "" }, ...cells);
  }));
  byId("count").value = `${indices.length.toLocaleString("en")} of ${data.rows.length.toLocaleString("en")}`;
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
  byId("filter").value = text;
  table.limit = PAGE;
  showTable();
}

byId("table").tHead.append(make("tr", {}, ...data.columns.map((column, i) => make(
  "th", { scope: "col", className: column.numeric ? "number" : "" },
  make("button", { className: "link", onclick: () => sortBy(i) }, column.name),
))));
byId("filter").oninput = (event) => filterBy(event.target.value);
byId("more").onclick = () => { table.limit *= 4; showTable(); };
byId("detail").onclick = (event) => {
  const box = byId("detail").getBoundingClientRect();
  const beside = event.clientX < box.left || event.clientX > box.right || event.clientY < box.top || event.clientY > box.bottom;
  if (beside && event.target === byId("detail")) byId("detail").close();
};
byId("summary").onclick = ({ target: { dataset } }) => {
  if (dataset.case) showCase(Number(dataset.case));
  if (dataset.filter) {
    filterBy(dataset.filter);
    byId("cases").scrollIntoView();
  }
};
showTable();
document.querySelectorAll("[data-gallery]").forEach((parent) => gallery(parent, data.sections[parent.dataset.gallery]));

let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(() => document.querySelectorAll(".plot").forEach((plot) => {
    if (plot.clientWidth && plot.clientWidth !== plot.layout?.width) plot.redraw();
  }), 150);
});
