// Text in charts: its width in pixels, and how it is shortened, wrapped and kept apart.

const FONT = "system-ui, sans-serif";
const LINE = 16;
// The places of difference that one name has room to show.
const MOST_DIFFERENCES = 4;
const ruler = document.createElement("canvas").getContext("2d");

// Plotly reads tags and entities in every label.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

function measure(text, weight = "normal") {
  ruler.font = `${weight} 12px ${FONT}`;
  return ruler.measureText(text).width;
}

// As much of `name` around each of `places` as fits.
function around(name, places, pixels, weight) {
  if (measure(name, weight) <= pixels) return name;
  const letters = [...name];
  const far = letters.map((_, i) => Math.min(...places.map((place) => Math.abs(i - place))));
  const cut = (reach) => letters.map((letter, i) => (far[i] <= reach ? letter : far[i - 1] <= reach ? "…" : "")).join("");
  let reach = 0;
  while (measure(cut(reach + 1), weight) <= pixels) reach += 1;
  return cut(reach);
}

// Maps each name to its start, its end, and where it differs from those that would look the same.
function shortened(names, pixels, weight) {
  const kept = new Map(names.map((name) => [name, [0, [...name].length - 1]]));
  let alike;
  for (let round = 0; round <= MOST_DIFFERENCES && alike?.size !== kept.size; round += 1) {
    alike = new Map();
    for (const [name, places] of kept) {
      const text = around(name, places, pixels, weight);
      alike.set(text, [...(alike.get(text) ?? []), name]);
    }
    for (const group of [...alike.values()].filter(({ length }) => length > 1)) {
      const spelled = group.map((name) => [...name]);
      let at = 0;
      while (spelled.every((letters) => letters[at] === spelled[0][at])) at += 1;
      group.forEach((name) => kept.get(name).push(at));
    }
  }
  const numbered = (name, i) => `${around(name, kept.get(name).slice(0, 2), pixels - 30, weight)} #${i + 1}`;
  return new Map([...alike].flatMap(([text, group]) => group.map((name, i) => [name, group.length > 1 ? numbered(name, i) : text])));
}

const fit = (text, pixels) => shortened([text], pixels).get(text);

// Lines, broken between words where a word fits on one.
function wrap(text, pixels, weight) {
  const fits = (line) => measure(line.trimEnd(), weight) <= pixels;
  const lines = [""];
  for (const piece of text.split(/(?<= )/).flatMap((word) => (fits(word) ? [word] : [...word]))) {
    if (fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines.map((line) => line.trimEnd());
}

// The free box that is nearest above or below a point, within `area`. It is added to `taken`.
function freePlace(x, y, width, area, taken) {
  const lefts = [x - width / 2, x - LINE / 2, x - width + LINE / 2].map((left) => Math.max(Math.min(left, area.width - width), 0));
  const isFree = (box) => box.top >= 0 && box.bottom <= area.height
    && !taken.some((other) => box.left < other.right && other.left < box.right && box.top < other.bottom && other.top < box.bottom);
  for (let lift = LINE; lift < area.height; lift += LINE / 2) {
    const tops = [y - lift - LINE / 2, y + lift - LINE / 2];
    const box = lefts.flatMap((left) => tops.map((top) => ({ left, top, right: left + width, bottom: top + LINE }))).find(isFree);
    if (box) {
      taken.push(box);
      return box;
    }
  }
  return null;
}
