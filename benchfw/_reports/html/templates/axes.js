// An axis of charts/model.py for Plotly, with ticks for whatever range is in view.

const LEAST_TICKS = 3;
// A unit's names and sizes, the largest first.
const UNITS = {
  number: [["", 1]],
  times: [["×", 1]],
  share: [["%", 0.01]],
  time: [[" s", 1e6], [" ms", 1e3], [" µs", 1], [" ns", 1e-3]],
  bytes: [[" TiB", 2 ** 40], [" GiB", 2 ** 30], [" MiB", 2 ** 20], [" KiB", 2 ** 10], [" B", 1]],
};

// Plotly gives the places on a logarithmic axis as exponents.
const toPlotly = (spec, value) => (spec.log ? Math.log10(value) : value);
const fromPlotly = (spec, value) => (spec.log ? 10 ** value : value);

function roundTicks(spec, low, high) {
  const unitOf = (value) => UNITS[spec.unit].find(([, size]) => Math.abs(value) >= size) ?? UNITS[spec.unit].at(-1);
  const tick = (at, [name, size]) => [at, (at / size).toLocaleString("en", { maximumSignificantDigits: 12 }) + name];
  if (spec.log && high > 10 * low) {
    const places = [];
    for (let decade = Math.floor(Math.log10(low)); 10 ** decade <= high; decade += 1) {
      places.push(...[1, 2, 5].map((by) => by * 10 ** decade).filter((at) => low <= at && at <= high));
    }
    // Round in its own unit, which for bytes is no power of ten.
    const round = (at, [, size]) => Number((at / size).toPrecision(1)) * size;
    return places.map((at) => tick(round(at, unitOf(at)), unitOf(at)));
  }
  const unit = unitOf(high);
  const rough = (high - low) / unit[1] / 7;
  const step = [1, 2, 5, 10].map((by) => by * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough) * unit[1];
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => tick((first + i) * step || 0, unit));
}

// At most `most` ticks between `low` and `high`, each at most `pixels` wide.
function ticks({ spec, most, pixels }, low = spec.low, high = spec.high) {
  let all = spec.ticks.filter(([at]) => low <= at && at <= high);
  if (spec.unit && all.length < Math.min(LEAST_TICKS, spec.ticks.length)) all = roundTicks(spec, low, high);
  const every = Math.max(Math.ceil(all.length / most), 1);
  // Thinned from the end, which in a history is the latest run.
  const shown = all.filter((_, i) => (all.length - 1 - i) % every === 0);
  const short = shortened(shown.map(([, text]) => text), pixels);
  return { tickvals: shown.map(([at]) => at), ticktext: shown.map(([, text]) => plain(short.get(text))) };
}

function axis(scale, theme) {
  const { spec } = scale;
  return {
    ...ticks(scale),
    title: { text: plain(spec.title), standoff: 8 },
    type: spec.log ? "log" : "linear",
    range: [spec.low, spec.high].map((end) => toPlotly(spec, end)),
    gridcolor: theme.grid,
    zeroline: false,
    automargin: true,
  };
}
