// Draws the charts of charts/model.py with Plotly.

const data = JSON.parse(document.getElementById("data").textContent);
const INK = "#1b1f24";
const DIM = "#57606a";
const GRID = "#e6eaee";
const NARROW = 640;
const LETTER = 6.9; // The mean width of a character, in pixels.
const CONFIG = {
  displaylogo: false,
  showSendToCloud: false,
  typesetMath: false,
  modeBarButtons: [["toImage", "resetScale2d"]],
};

// Plotly reads tags and entities in every label.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const colour = (style) => data.colours[style % data.colours.length];
const shape = (style) => data.shapes[style % data.shapes.length];

// The middle goes, because names that share a start differ at the end.
function fit(text, pixels) {
  const letters = [...text];
  const room = Math.max(Math.floor(pixels / LETTER), 6);
  if (letters.length <= room) return plain(text);
  const half = Math.floor((room - 1) / 2);
  return plain([...letters.slice(0, half), "…", ...letters.slice(-half)].join(""));
}

// At most three lines, broken between words.
function wrap(text, pixels) {
  const lines = [""];
  for (const word of text.split(" ")) {
    const last = lines.at(-1);
    if (last && lines.length < 3 && (last + word).length * LETTER > pixels) lines.push(word);
    else lines[lines.length - 1] = last ? `${last} ${word}` : word;
  }
  return lines.map((line) => fit(line, pixels + LETTER));
}

function axis(spec, most, pixels) {
  const every = Math.max(Math.ceil(spec.ticks.length / most), 1);
  // Thinned from the end, which in a history is the latest run.
  const ticks = spec.ticks.filter((_, i) => (spec.ticks.length - 1 - i) % every === 0);
  return {
    title: { text: plain(spec.title), standoff: 8 },
    type: spec.log ? "log" : "linear",
    range: [spec.low, spec.high].map((end) => (spec.log ? Math.log10(end) : end)),
    tickvals: ticks.map(([at]) => at),
    ticktext: ticks.map(([, text]) => fit(text, pixels)),
    gridcolor: GRID,
    zeroline: false,
    automargin: true,
  };
}

function whiskers(values, lows, highs, color) {
  return {
    array: values.map((v, i) => (highs[i] ?? v) - v),
    arrayminus: values.map((v, i) => v - (lows[i] ?? v)),
    symmetric: false, color, thickness: 1.2, width: 3,
  };
}

const upright = (x, dash) => ({
  type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, layer: "below",
  line: { color: DIM, width: 1, dash },
});

function rowFigure(chart, width) {
  // A phone has no room beside a bar, so its name and figures go above it.
  const narrow = width < NARROW;
  const marks = [];
  const annotations = [];
  const write = (y, text) => annotations.push({
    y, text, xref: "paper", x: 0, xanchor: "left", showarrow: false, bgcolor: "#ffffffd9", borderpad: 0,
  });
  let y = 0;
  for (const row of chart.rows) {
    if (row.label) {
      y += 8;
      for (const line of wrap(row.label, width * (narrow ? 0.82 : 0.5))) write((y += 16) - 4, `<b>${line}</b>`);
    }
    for (const mark of row.marks) {
      if (narrow) {
        const whole = `${mark.name}: ${mark.text}`;
        const lines = whole.length * LETTER < width ? [plain(whole)] : [...wrap(mark.name, width * 0.92), plain(mark.text)];
        y += 3;
        for (const line of lines) write((y += 15) + 2, line);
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
    error_x: whiskers(x, timed.map((m) => m.value.low), timed.map((m) => m.value.high), INK),
    marker: { color: timed.map((mark) => colour(mark.style)) }, showlegend: false,
  };
  const bar = { type: "bar", orientation: "h", width: 13 };
  const traces = [];
  const legend = (name, marker) => traces.push({ type: "bar", name, x: [null], y: [null], marker });
  const outlined = timed.filter((mark) => mark.outline);
  if (outlined.length) {
    legend("SOL", { color: DIM });
    legend("algorithmic", { color: "#fff", line: { color: DIM, width: 1.2 } });
    traces.push({
      ...bar, x: outlined.map((m) => m.outline), y: outlined.map((m) => m.y), showlegend: false,
      hovertemplate: "algorithmic: %{x:.3~r} GB/s<extra></extra>", customdata: outlined.map((m) => m.case),
      marker: { color: "#fff", line: { color: outlined.map((m) => colour(m.style)), width: 1.2 } },
    });
  }
  if (chart.x.log) {
    Object.assign(main.marker, { size: 10, symbol: timed.map((mark) => shape(mark.style)) });
    traces.push({ ...main, type: "scatter", mode: "markers" });
  } else {
    traces.push({ ...main, ...bar });
  }
  const capped = timed.filter((mark) => mark.ceiling);
  if (capped.length) {
    const reach = narrow ? 8 : 10.5;
    traces.push({
      type: "scatter", mode: "lines", name: "ceiling", line: { color: INK, width: 2 },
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
  return [traces, {
    height: y + (keyed ? 96 : 72), barmode: "overlay", annotations, showlegend: keyed,
    margin: { l: 4, r: 14, t: keyed ? 30 : 6, b: 50 },
    shapes: chart.reference ? [upright(chart.reference, "solid")] : [],
    xaxis: axis(chart.x, narrow ? 5 : 9, 120),
    yaxis: side((mark) => fit(mark.name, width * 0.42)),
    yaxis2: { ...side((mark) => plain(mark.text)), overlaying: "y", side: "right", tickmode: "array" },
  }];
}

function pointFigure(chart, width) {
  const narrow = width < NARROW;
  const traces = chart.series.map((series) => {
    const of = (key) => series.points.map((point) => point?.[key] ?? null);
    const trace = { type: "scatter", name: fit(series.name, width * 0.7), x: of("x"), y: of("y") };
    if (series.guide) {
      const line = { color: INK, width: 1.5, dash: series.style ? "dot" : "solid" };
      return { ...trace, mode: "lines", line, hoverinfo: "skip" };
    }
    const color = colour(series.style);
    return {
      ...trace,
      mode: series.joined ? "lines+markers+text" : "markers+text",
      line: { color, width: 1.5 },
      marker: { color, symbol: shape(series.style), size: series.points.length > 60 ? 6 : 9 },
      error_y: { ...whiskers(of("y"), of("low"), of("high"), color), visible: of("low").some(Boolean) },
      text: of("label").map((label) => (label ? `<b>${plain(label)}</b>` : "")),
      textposition: "top center", cliponaxis: !of("label").some(Boolean),
      hovertext: of("hover").map((hover) => fit(`${series.name}: ${hover ?? ""}`, width * 0.9)),
      hoverinfo: "text", customdata: of("case"),
    };
  });
  const boundaries = chart.boundaries ?? [];
  const bands = (chart.listed ? chart.y.ticks : []).filter((_, i) => i % 2 === 0).map(([y]) => ({
    type: "rect", xref: "paper", x0: 0, x1: 1, y0: y - 0.5, y1: y + 0.5, layer: "below",
    fillcolor: "#57606a14", line: { width: 0 },
  }));
  const names = traces.map((trace) => trace.name.length * LETTER + 50);
  const keyRows = Math.ceil(names.length / Math.max(Math.floor(width / Math.max(...names)), 1));
  const plot = chart.listed ? 34 * chart.y.ticks.length + 70 : narrow ? 300 : 380;
  return [traces, {
    height: plot + 20 * Math.min(keyRows, 12) + 10, showlegend: true,
    margin: { l: 4, r: 18, t: 30, b: 50 },
    xaxis: axis(chart.x, narrow ? 5 : 12, 130),
    yaxis: { ...axis(chart.y, chart.listed ? Infinity : 9, width * 0.32), ticklabelstandoff: 4, showgrid: !chart.listed },
    shapes: [...bands, ...boundaries.map(([x]) => upright(x, "dot"))],
    annotations: boundaries.length * 24 > width ? [] : boundaries.map(([x, text]) => ({
      x, text: fit(text, plot - 110), yref: "paper", y: 0, yanchor: "bottom", xanchor: "right",
      textangle: -90, showarrow: false, font: { size: 11, color: DIM },
    })),
  }];
}

function draw(target, chart, onCase) {
  const width = target.clientWidth;
  const [traces, layout] = (chart.rows ? rowFigure : pointFigure)(chart, width);
  const touch = matchMedia("(pointer: coarse)").matches;
  const shared = {
    width, hovermode: "closest",
    // A finger on a chart must scroll the page.
    dragmode: touch ? false : "zoom",
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    legend: { orientation: "h", x: 0, xref: "container", y: 1, yref: "container", yanchor: "top" },
  };
  return Plotly.newPlot(target, traces, { ...shared, ...layout }, { ...CONFIG, displayModeBar: touch ? false : "hover" })
    .then(() => target.on("plotly_click", ({ points }) => {
      if (onCase && Number.isInteger(points[0].customdata)) onCase(points[0].customdata);
    }));
}
