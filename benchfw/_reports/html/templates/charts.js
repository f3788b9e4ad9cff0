// Draws the charts of charts/model.py with Plotly.

const data = JSON.parse(document.getElementById("data").textContent);
const dark = matchMedia("screen and (prefers-color-scheme: dark)");
const NARROW = 640;
const CONFIG = {
  displaylogo: false,
  showSendToCloud: false,
  typesetMath: false,
  modeBarButtons: [["toImage", "resetScale2d"]],
};

const colour = (style) => data.colours[dark.matches ? "dark" : "light"][style % data.colours.light.length];
const shape = ({ style, kernel }) => `${data.shapes[style % data.shapes.length]}${kernel ? "-open" : ""}`;

function currentTheme() {
  const style = getComputedStyle(document.documentElement);
  return Object.fromEntries(["ink", "dim", "grid", "paper", "veil", "band"].map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
}

function whiskers(values, lows, highs, color) {
  return {
    array: values.map((v, i) => (highs[i] ?? v) - v),
    arrayminus: values.map((v, i) => v - (lows[i] ?? v)),
    symmetric: false, color, thickness: 1.2, width: 3,
  };
}

const upright = (x, dash, color) => ({
  type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, layer: "below",
  line: { color, width: 1, dash },
});

function rowFigure(chart, width, theme) {
  // A phone has no room beside a bar, so its name and figures go above it.
  const narrow = width < NARROW;
  const marks = [];
  const annotations = [];
  const write = (y, text) => annotations.push({
    y, text, xref: "paper", x: 0, xanchor: "left", showarrow: false, bgcolor: theme.veil, borderpad: 0,
  });
  const all = chart.rows.flatMap((row) => row.marks);
  const figures = Math.max(...all.map((mark) => measure(mark.text)));
  const room = narrow ? width - 30 : (width - figures) * 0.6;
  const names = shortened(all.map((mark) => mark.name), narrow ? 2.5 * room : (width - figures) * 0.5);
  const labels = shortened(chart.rows.map((row) => row.label), 2.5 * room, "bold");
  let y = 0;
  for (const row of chart.rows) {
    if (row.label) {
      y += 8;
      for (const line of wrap(labels.get(row.label), room, "bold")) write((y += 16) - 4, `<b>${plain(line)}</b>`);
    }
    for (const mark of row.marks) {
      if (narrow) {
        const whole = `${mark.name}: ${mark.text}`;
        const lines = measure(whole) <= room ? [whole] : [names.get(mark.name), mark.text].flatMap((text) => wrap(text, room));
        y += 3;
        for (const line of lines) write((y += 15) + 2, plain(line));
      }
      marks.push({ ...mark, y: (y += narrow ? (mark.value ? 18 : 4) : 21) });
    }
    y += 4;
  }

  const timed = marks.filter((mark) => mark.value);
  const x = timed.map((mark) => mark.value.value);
  const main = {
    x, y: timed.map((mark) => mark.y), customdata: timed.map((mark) => mark.case),
    hovertext: timed.map((mark) => plain(`${mark.name}: ${mark.text}`)), hoverinfo: "text",
    error_x: whiskers(x, timed.map((m) => m.value.low), timed.map((m) => m.value.high), theme.ink),
    marker: { color: timed.map((mark) => colour(mark.style)) }, showlegend: false,
  };
  const bar = { type: "bar", orientation: "h", width: 13 };
  const traces = [];
  const legend = (name, marker) => traces.push({ type: "bar", name, x: [null], y: [null], marker });
  const outlined = timed.filter((mark) => mark.outline);
  if (outlined.length) {
    legend("SOL", { color: theme.dim });
    legend("algorithmic", { color: theme.paper, line: { color: theme.dim, width: 1.2 } });
    traces.push({
      ...bar, x: outlined.map((m) => m.outline), y: outlined.map((m) => m.y), showlegend: false,
      hovertemplate: "algorithmic: %{x:.3~r} GB/s<extra></extra>", customdata: outlined.map((m) => m.case),
      marker: { color: theme.paper, line: { color: outlined.map((m) => colour(m.style)), width: 1.2 } },
    });
  }
  if (chart.x.log) {
    Object.assign(main.marker, { size: 10, symbol: timed.map(shape) });
    traces.push({ ...main, type: "scatter", mode: "markers" });
  } else {
    main.marker.pattern = { shape: timed.map((mark) => (mark.kernel ? "/" : "")), bgcolor: theme.paper, size: 5, solidity: 0.5 };
    traces.push({ ...main, ...bar });
  }
  const capped = timed.filter((mark) => mark.ceiling);
  if (capped.length) {
    const reach = narrow ? 8 : 10.5;
    traces.push({
      type: "scatter", mode: "lines", name: "ceiling", line: { color: theme.ink, width: 2 },
      x: capped.flatMap((m) => [m.ceiling, m.ceiling, null]),
      y: capped.flatMap((m) => [m.y - reach, m.y + reach, null]),
      hovertemplate: "ceiling: %{x:.3~r} GB/s<extra></extra>",
    });
  }

  const side = (text) => ({
    range: [y + 10, 4], fixedrange: true, showgrid: false, zeroline: false, automargin: true,
    showticklabels: !narrow, ticklabelstandoff: 6,
    tickvals: marks.map((mark) => mark.y), ticktext: marks.map(text),
  });
  // Plotly draws only an axis that a trace is on.
  traces.push({ type: "scatter", x: [null], y: [null], yaxis: "y2", showlegend: false });
  const keyed = outlined.length + capped.length > 0;
  const xaxis = { spec: chart.x, most: narrow ? 5 : 9, pixels: 120 };
  return [traces, { xaxis }, {
    height: y + (keyed ? 96 : 72), barmode: "overlay", annotations, showlegend: keyed,
    margin: { l: 4, r: 14, t: keyed ? 30 : 6, b: 50 },
    shapes: chart.reference ? [upright(chart.reference, "solid", theme.dim)] : [],
    xaxis: axis(xaxis, theme),
    yaxis: side((mark) => plain(names.get(mark.name))),
    yaxis2: { ...side((mark) => plain(mark.text)), overlaying: "y", side: "right", tickmode: "array" },
  }];
}

const labelledPoints = ({ series = [] }) => series.flatMap(({ points, style }) => points.filter((point) => point?.label).map((point) => ({ ...point, style })));

function pointFigure(chart, width, theme) {
  const narrow = width < NARROW;
  const names = shortened(chart.series.map((series) => series.name), width * 0.7);
  const traces = chart.series.map((series) => {
    const of = (key) => series.points.map((point) => point?.[key] ?? null);
    const trace = { type: "scatter", name: plain(names.get(series.name)), x: of("x"), y: of("y") };
    if (series.guide) {
      const line = { color: theme.ink, width: 1.5, dash: series.style ? "dot" : "solid" };
      return { ...trace, mode: "lines", line, hoverinfo: "skip" };
    }
    const color = colour(series.style);
    const name = [names.get(series.name), series.kernel].filter(Boolean).join(" ");
    return {
      ...trace,
      // A click on a name in the legend hides both of its times.
      showlegend: !series.kernel, legendgroup: series.name,
      mode: series.joined ? "lines+markers" : "markers",
      line: { color, width: 1.5, dash: series.kernel ? "dash" : "solid" },
      marker: { color, symbol: shape(series), size: series.points.length > 60 ? 6 : 9 },
      error_y: { ...whiskers(of("y"), of("low"), of("high"), color), visible: of("low").some(Boolean) },
      hovertext: of("hover").map((hover) => wrap(`${name}: ${hover ?? ""}`, width * 0.7).map(plain).join("<br>")),
      hoverinfo: "text", customdata: of("case"),
    };
  });
  const kernels = [...new Set(chart.series.map(({ kernel }) => kernel).filter(Boolean))];
  traces.push(...kernels.map((name) => ({
    type: "scatter", name, x: [null], y: [null], mode: "lines+markers",
    line: { color: theme.dim, width: 1.5, dash: "dash" }, marker: { symbol: "circle-open", size: 9 },
  })));
  const boundaries = chart.boundaries ?? [];
  const bands = (chart.listed ? chart.y.ticks : []).filter((_, i) => i % 2 === 0).map(([y]) => ({
    type: "rect", xref: "paper", x0: 0, x1: 1, y0: y - 0.5, y1: y + 0.5, layer: "below",
    fillcolor: theme.band, line: { width: 0 },
  }));
  const key = Math.max(...[...names.values(), ...kernels].map((name) => measure(name))) + 50;
  const keyRows = Math.ceil(traces.filter(({ showlegend }) => showlegend !== false).length / Math.max(Math.floor(width / key), 1));
  const plot = chart.listed ? 34 * chart.y.ticks.length + 70 : narrow ? 300 + LINE * Math.min(labelledPoints(chart).length, 10) : 380;
  const xaxis = { spec: chart.x, most: narrow ? 5 : 12, pixels: Math.max(130, (0.7 * width) / chart.x.ticks.length) };
  const yaxis = { spec: chart.y, most: chart.listed ? Infinity : 9, pixels: width * 0.32 };
  return [traces, { xaxis, yaxis }, {
    height: plot + 20 * Math.min(keyRows, 12) + 10, showlegend: true,
    margin: { l: 4, r: 18, t: 30, b: 50 },
    xaxis: axis(xaxis, theme),
    yaxis: { ...axis(yaxis, theme), ticklabelstandoff: 4, showgrid: !chart.listed },
    shapes: [...bands, ...boundaries.map(([x]) => upright(x, "dot", theme.dim))],
  }];
}

// What changed at each boundary, and the points' labels. Their places depend on the range in view.
function pointAnnotations(target, chart, theme) {
  const area = target.querySelector(".nsewdrag").getBBox();
  const along = (spec, { range: [low, high] }, value) => (toPlotly(spec, value) - low) / (high - low);
  const across = (x) => along(chart.x, target.layout.xaxis, x) * area.width;
  const down = (y) => (1 - along(chart.y, target.layout.yaxis, y)) * area.height;
  const labelled = labelledPoints(chart)
    .filter(({ x, y }) => across(x) >= 0 && across(x) <= area.width && down(y) >= 0 && down(y) <= area.height)
    .sort((a, b) => b.y - a.y);
  const taken = chart.series.flatMap(({ points }) => points.filter(Boolean))
    .map(({ x, y }) => ({ left: across(x) - 5, right: across(x) + 5, top: down(y) - 5, bottom: down(y) + 5 }));
  const boundaries = chart.boundaries.length * 24 > area.width ? [] : chart.boundaries.map(([x, whole]) => {
    const text = fit(whole, area.height * (labelled.length ? 0.7 : 1));
    taken.push({ left: across(x) - LINE - 2, right: across(x), top: area.height - measure(text), bottom: area.height });
    return {
      x, text: plain(text), yref: "paper", y: 0, yanchor: "bottom", xanchor: "right",
      textangle: -90, showarrow: false, borderpad: 0, bgcolor: theme.veil, font: { size: 11, color: theme.dim },
    };
  });
  const short = shortened(labelled.map(({ label }) => label), Math.min(area.width * 0.7, 260), "bold");
  const labels = labelled.flatMap(({ x, y, label, style }) => {
    const box = freePlace(across(x), down(y), measure(short.get(label), "bold") + 4, area, taken);
    return !box ? [] : {
      x: toPlotly(chart.x, x), y: toPlotly(chart.y, y), text: `<b>${plain(short.get(label))}</b>`,
      ax: (box.left + box.right) / 2 - across(x), ay: (box.top + box.bottom) / 2 - down(y),
      bgcolor: theme.veil, borderpad: 0, borderwidth: 0, arrowhead: 0, arrowwidth: 0.8, arrowcolor: colour(style),
    };
  });
  // The farthest first, so that its line runs under the nearer labels.
  return [...boundaries, ...labels.sort((a, b) => Math.abs(b.ay) - Math.abs(a.ay))];
}

async function draw(target, chart, onCase) {
  const width = target.clientWidth;
  const theme = currentTheme();
  const [traces, scales, layout] = (chart.rows ? rowFigure : pointFigure)(chart, width, theme);
  const touch = matchMedia("(pointer: coarse)").matches;
  const shared = {
    width, hovermode: "closest",
    // A finger on a chart must scroll the page.
    dragmode: touch ? false : "zoom",
    font: { family: FONT, size: 12, color: theme.ink },
    paper_bgcolor: theme.paper, plot_bgcolor: theme.paper,
    modebar: { bgcolor: theme.veil, color: theme.dim, activecolor: theme.ink },
    legend: { orientation: "h", traceorder: "normal", x: 0, xref: "container", y: 1, yref: "container", yanchor: "top" },
  };
  const annotated = labelledPoints(chart).length || chart.boundaries?.length;
  // The figure may have been replaced while Plotly was drawing.
  const annotate = () => annotated && target.layout && Plotly.relayout(target, { annotations: pointAnnotations(target, chart, theme) });

  function zoomed(change) {
    if (!Object.keys(change).some((key) => key.includes("range"))) return;
    const update = Object.entries(scales).flatMap(([name, scale]) => {
      const [low, high] = target.layout[name].range.map((end) => fromPlotly(scale.spec, end));
      return Object.entries(ticks(scale, low, high)).map(([key, value]) => [`${name}.${key}`, value]);
    });
    Plotly.relayout(target, Object.fromEntries(update)).then(annotate);
  }

  await Plotly.newPlot(target, traces, { ...shared, ...layout }, { ...CONFIG, displayModeBar: touch ? false : "hover" });
  target.on?.("plotly_relayout", zoomed);
  target.on?.("plotly_click", ({ points }) => {
    if (onCase && Number.isInteger(points[0].customdata)) onCase(points[0].customdata);
  });
  await annotate();
}
