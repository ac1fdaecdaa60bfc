// The embedded data, and what every view needs. Positions are metres from DATA.origin.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);

const unpack = (text, Type = Float32Array) =>
  new Type(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer);
const unpackAll = (columns) =>
  Object.fromEntries(Object.entries(columns).map(([name, text]) => [name, unpack(text)]));

const ROWS = unpackAll(DATA.rows);
const IN_SPACE = "z" in ROWS; // Whether the poses have six degrees of freedom.
const FRAMES = {
  row: unpack(DATA.frames.row, Int32Array),
  scanEnd: unpack(DATA.frames.scan_end, Int32Array),
  cloudEnd: unpack(DATA.frames.cloud_end, Int32Array),
  sightingEnd: unpack(DATA.frames.sighting_end, Int32Array),
  sightings: unpack(DATA.frames.sightings), // name, x and y on the map, distance, x and y on the base or NaN
  scans: unpack(DATA.frames.scans, Int16Array), // cm ahead of the base and to its left
  clouds: unpack(DATA.frames.clouds), // x, y, yaw, weight; x and y from the row's pose
};
FRAMES.t = Float32Array.from(FRAMES.row, (row) => ROWS.t[row]);
const OTHERS = DATA.comparisons.map((other, i) => ({
  label: other.label, color: ["ink", "recorded"][i], path: unpackAll(other.path), errors: unpackAll(other.errors),
  atFrames: unpackAll(other.at_frames),
}));
const CHANGES = Object.entries(unpackAll(DATA.changes ?? {})).filter(([, cells]) => cells.length);
const EVENTS = DATA.moments.filter((moment) => moment.is_event);

/** The style sheet's colours by name, as #rrggbb. They differ between the light and the dark theme. */
const COLORS = {};
function readColors() {
  const style = getComputedStyle(document.documentElement);
  for (const name of [...DATA.statuses, "ink", "card", "faint", "grid", "scan", "cloud", "landmark", "recorded", "appeared", "gone"])
    COLORS[name] = style.getPropertyValue(`--${name}`).trim();
}
const eventColor = ({ kind }) => (kind === "found" ? "tracking" : ["lost", "relocated"].includes(kind) ? "lost" : "ambiguous");

const statusOf = (row) => DATA.statuses[ROWS.status[row]];
const SPAN = ROWS.t.length ? [ROWS.t[0], Math.max(ROWS.t.at(-1), ROWS.t[0] + 1e-3)] : [0, 1];
const DEGREES = 180 / Math.PI;

/** The index of the ascending `times` that is closest to `time`. */
function nearest(times, time) {
  let low = 0, high = times.length - 1;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle; else high = middle;
  }
  return Math.abs(times[high] - time) < Math.abs(times[low] - time) ? high : low;
}

/** Stretches of one status, as {status, start, end} in seconds. */
const EPISODES = [];
ROWS.t.forEach((t, row) => {
  if (row) EPISODES.at(-1).end = t;
  if (EPISODES.at(-1)?.status !== statusOf(row)) EPISODES.push({ status: statusOf(row), start: t, end: t });
});

/** A cleared context that draws in CSS pixels, sharp on any screen. */
function surface(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.lineJoin = "round";
  return { pen, width, height };
}

/** The smallest of 1, 2 or 5 times a power of ten that is at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least * 0.999);
}

const short = (value) => String(Number(value.toPrecision(3)));
const fixed = (value, digits) => (Number(value.toFixed(digits)) + 0).toFixed(digits); // Never "-0.0".
const metres = (value) => (Math.abs(value) < 0.9995 ? `${short(Number((value * 100).toFixed(2)))} cm` : `${short(value)} m`);

/** Seconds in a short run, and minutes:seconds in a long one. */
function clock(seconds, digits = 1) {
  if (SPAN[1] < 120 || seconds < 0) return `${fixed(seconds, digits)} s`;
  const rounded = Number(seconds.toFixed(digits));
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0")}`;
}

function element(parent, tag, text = "", className = "") {
  const child = Object.assign(document.createElement(tag), { textContent: text }, className && { className });
  return parent.appendChild(child);
}

function swatch(parent, color, text) {
  element(parent, "span", "", "swatch").style.background = `var(--${color})`;
  parent.append(text);
}
