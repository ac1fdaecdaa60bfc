// Buttons, keys and the address; this starts the page.

function addLayer(name, color, hint = "") {
  const label = Object.assign(element(byId("layers"), "label"), { title: hint });
  layers[name] = true;
  const box = Object.assign(element(label, "input"), { type: "checkbox", checked: true });
  box.style.accentColor = `var(--${color})`;
  box.onchange = () => {
    layers[name] = box.checked;
    draw();
  };
  label.append(name);
}
addLayer("path", "tracking");
if (FRAMES.scans.length) addLayer("scan", "scan");
if (FRAMES.sightings.length) addLayer("measurement", "scan");
addLayer("cloud", "cloud");
if (DATA.landmarks.length) addLayer("landmarks", "landmark");
for (const other of OTHERS) addLayer(other.label, other.color);
for (const [name] of CHANGES) addLayer(name, name, name === "gone" ? "On the map, but seen through" : "Seen to stay, but not on the map");
if (EVENTS.length) addLayer("events", "lost");
for (const status of new Set(EPISODES.map((episode) => episode.status))) swatch(element(byId("layers"), "span"), status, status);

for (const moment of DATA.moments) {
  const button = element(byId(moment.is_event ? "events" : "moments"), "button");
  if (moment.is_event) {
    swatch(element(button, "b"), eventColor(moment), moment.title);
    element(button, "span", moment.cause, "cause");
    element(button, "small", moment.details);
    button.title = "Pause just before this";
  } else {
    swatch(button, OTHERS.find(({ label }) => label === moment.kind)?.color ?? moment.kind, moment.title);
  }
  button.onclick = () => {
    document.querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.setAttribute("aria-current", true);
    visit(moment);
  };
}

if (FRAMES.t.length < DATA.updates)
  byId("thinned").textContent = `This page is thinned: the player has ${FRAMES.t.length.toLocaleString("en")} of `
    + `${DATA.updates.toLocaleString("en")} updates, among them those around each event and the largest error. `
    + (ROWS.t.length < DATA.updates ? "The charts keep the worst of each stretch." : "");

/** "75.2", "75.2 s", "1:15.2" or "0:01:15.2" in seconds, or NaN. */
function parseTime(text) {
  const parts = text.trim().replace(/\s*s$/, "").replace(",", ".").split(":");
  return parts.reduce((seconds, part) => 60 * seconds + (part ? Number(part) : NaN), 0);
}

function seekToAddress() {
  const wanted = parseTime(new URLSearchParams(location.hash.slice(1)).get("t") ?? "");
  if (Number.isFinite(wanted)) stopAt(nearest(FRAMES.t, wanted));
}

const ACTIONS = {
  play: () => play(!playing),
  previous: () => stopAt(frame - 1),
  next: () => stopAt(frame + 1),
  follow: () => follow(!following),
  fit: () => (follow(false), overview.fit(DATA.bounds), (cloudZoom = 1)),
  closer: () => overview.zoom(2),
  farther: () => overview.zoom(0.5),
  "cloud-closer": () => zoomCloud(2),
  "cloud-farther": () => zoomCloud(0.5),
  whole: () => showTimes(SPAN),
  link: () => navigator.clipboard?.writeText(byId("link").href).catch(() => {}), // The address bar has it too.
  save: () => Object.assign(document.createElement("a"), { download: `ckis-${fixed(FRAMES.t[frame], 1)}s.png`, href: overview.canvas.toDataURL() }).click(),
};
for (const [id, action] of Object.entries(ACTIONS)) byId(id).addEventListener("click", () => (action(), draw()));

addEventListener("keydown", (event) => {
  const action = { ArrowLeft: "previous", ArrowRight: "next", " ": "play" }[event.key];
  const ownsKey = event.target.matches?.(action === "play" ? "#clock, select, button, [type=checkbox]" : "#clock, select");
  if (!action || ownsKey || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  ACTIONS[action]();
});

byId("clock").onchange = ({ target }) => {
  const wanted = parseTime(target.value);
  if (!Number.isFinite(wanted)) return target.setCustomValidity("Type seconds, or minutes:seconds"), target.reportValidity();
  stopAt(nearest(FRAMES.t, wanted));
  showClock();
};
Object.assign(byId("slider"), { min: SPAN[0], max: SPAN[1], step: "any", oninput: (event) => seek(+event.target.value) });
for (const option of byId("speed").options) option.textContent += "×";
byId("speed").selectedIndex = Math.min(Math.max(Math.round(Math.log((SPAN[1] - SPAN[0]) / 60) / Math.log(4)), 0), 3);

function recolor() {
  readColors();
  inkMap();
  layOut();
}

// The page opens just before the event in the verdict, or else where tracking begins.
frame = EVENTS.find((event) => event.leads)?.frame ?? FRAMES.row.findIndex((row) => statusOf(row) === "tracking");
if (frame < 0) frame = FRAMES.t.length >> 1;
time = FRAMES.t[frame];
overview.fit(DATA.bounds);
if (DATA.map) Object.assign(picture, { onload: recolor, src: DATA.map.image });
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", recolor);
addEventListener("resize", layOut);
addEventListener("hashchange", seekToAddress);
layOut();
seekToAddress();
