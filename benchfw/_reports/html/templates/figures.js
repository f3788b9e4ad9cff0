// The galleries and a case's details. Text enters the page only as text nodes.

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

// The columns of html/profiles.py.
function drawColumns(target, { columns }) {
  target.replaceChildren(...columns.map((column) => make(
    "article", { className: "card" }, make("h3", {}, column.name), make("p", { className: "about" }, column.about),
    make("ol", {}, ...column.bars.map((bar) => make(
      "li", {}, make("span", {}, bar.name), make("b", {}, bar.text),
      make("div", { className: "bar", style: `width: ${100 * bar.length}%; background: ${colour(column.style)}` }),
      make("small", {}, bar.about),
    ))),
  )));
}

function addFigure(parent, chart, onCase) {
  const plot = make("div", { className: chart.columns ? "columns" : "plot" });
  plot.redraw = () => (chart.columns ? drawColumns : draw)(plot, chart, onCase);
  const caption = make("figcaption", {}, make("strong", {}, chart.title), make("span", {}, chart.subtitle ?? ""));
  const notes = make("ul", { className: "notes" }, ...(chart.notes ?? []).map((note) => make("li", {}, note)));
  parent.append(make("figure", {}, caption, plot, notes));
  plot.redraw();
}

// One chart of a section is drawn at a time, so a large run opens as fast as a small one.
// `choice` holds the chart's index, title and view, and is kept up to date.
function gallery(parent, entries, choice) {
  const select = make("select", { ariaLabel: "Chart" });
  entries.forEach(([chart]) => select.append(make("option", {}, chart.title)));
  // Titles can repeat, and the file can have been written anew since the choice was made.
  const titled = ([chart]) => chart.title === choice.title;
  select.selectedIndex = entries[choice.index] && titled(entries[choice.index]) ? choice.index : Math.max(entries.findIndex(titled), 0);
  // A button that is disabled or replaced would drop the keyboard's focus.
  const step = (by, label, text) => make("button", {
    ariaLabel: label,
    onclick: () => {
      if (!entries[select.selectedIndex + by]) return;
      select.selectedIndex += by;
      choose();
    },
  }, text);
  const [back, forth] = [step(-1, "Previous chart", "‹"), step(1, "Next chart", "›")];
  const [place, stage] = [make("output"), make("div")];
  const views = [...new Set(entries.filter(({ length }) => length > 1).flat().map((chart) => chart.view))]
    .map((name) => make("button", { onclick: () => { choice.view = name; choose(); } }, name));

  function show() {
    const charts = entries[select.selectedIndex];
    const chosen = charts.find((chart) => chart.view === choice.view) ?? charts[0];
    back.ariaDisabled = String(select.selectedIndex === 0);
    forth.ariaDisabled = String(select.selectedIndex === entries.length - 1);
    place.value = `${select.selectedIndex + 1} of ${entries.length}`;
    views.forEach((button) => Object.assign(button, { hidden: charts.length < 2, ariaPressed: String(button.textContent === chosen.view) }));
    clear(stage);
    addFigure(stage, chosen, openCase);
  }

  function choose() {
    Object.assign(choice, { index: select.selectedIndex, title: entries[select.selectedIndex][0].title });
    show();
    remember();
  }

  select.onchange = choose;
  const picker = entries.length > 1 ? [select, back, forth, place] : [];
  parent.append(make("div", { className: "controls" }, ...picker, ...views), stage);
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
      ...(row.time.assumed ? [] : [{ name: "95% interval", style: 1, guide: true, points: [...level(row.time.low), ...level(row.time.high)] }]),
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
  row.figures.forEach(([section, place]) => addFigure(body, data.sections[section][place][0]));
  byId("detail").scrollTop = 0;
}
