// The time cursor, and all that is drawn from it.

readColors();
const charts = makeCharts();
let frame = 0, time = SPAN[0], selection = null, playing = false, following = false;

function drawReadout() {
  const list = byId("readout"), row = FRAMES.row[frame], { major, minor } = ellipse(row);
  const number = (value, digits, unit = "") => (Number.isFinite(value) ? fixed(value, digits) + unit : "–");
  list.replaceChildren();
  element(list, "dt", "Status");
  swatch(Object.assign(element(list, "dd"), { id: "status" }), statusOf(row), statusOf(row) + (ROWS.published[row] ? "" : ", no TF"));
  const entries = [
    ...(isCandidate(row) && Number.isFinite(ROWS.x[row]) ? [["Pose", "best candidate"]] : []),
    ["x", number(ROWS.x[row] + DATA.origin[0], 3, " m")],
    ["y", number(ROWS.y[row] + DATA.origin[1], 3, " m")],
    ...(IN_SPACE ? [
      ["z", number(ROWS.z[row], 3, " m")],
      ["Roll, pitch", `${number(ROWS.roll[row] * DEGREES, 1, "°")}, ${number(ROWS.pitch[row] * DEGREES, 1, "°")}`],
    ] : []),
    ["Yaw", number(ROWS.yaw[row] * DEGREES, 1, "°")],
    ["95% ellipse", Number.isFinite(major) ? `${metres(2 * major)} × ${metres(2 * minor)}` : "–"],
    ["Fit", number(ROWS.fit[row], 2)],
    ["Particles", ROWS.particles[row]],
    ["Hypotheses", ROWS.hypotheses[row]],
    ...OTHERS.map((other) => {
      const pair = errorAt(other, frame);
      return [`+ ${other.label}`, pair ? `${metres(Math.hypot(pair.x, pair.y, pair.z))} off` : "not scored"];
    }),
    ...sightings(frame).map(({ name, distance, ahead, left }) => Number.isNaN(ahead)
      ? [`Range to ${name}`, number(distance, 2, " m")]
      : [`Saw ${name}`, `${number(distance, 2, " m")} at ${number(Math.atan2(left, ahead) * DEGREES, 0, "°")}`]),
  ];
  for (const [name, value] of entries) {
    element(list, "dt", name);
    element(list, "dd", value);
  }
}

/** Names the events that happen at this update, or at the next. */
function drawBanner() {
  const titles = (test) => EVENTS.filter(test).map((event) => event.title).join("; ");
  const now = titles((event) => event.frame + event.is_before === frame), next = titles((event) => event.is_before && event.frame === frame);
  byId("banner").textContent = [now && `Now: ${now}.`, next && `Next: ${next}.`].filter(Boolean).join(" ");
}

function draw() {
  const row = FRAMES.row[frame], placed = lastPlaced(row);
  if (following && placed >= 0) Object.assign(overview, { x: ROWS.x[placed], y: ROWS.y[placed] });
  drawReadout(); // First, since its length decides the close-up's height.
  drawOverview(frame);
  drawCloseUp(frame);
  drawBanner();
  for (const chart of charts) chart.draw(ROWS.t[row], selection);
  byId("slider").value = time;
  byId("link").href = `#t=${fixed(FRAMES.t[frame], 3)}`;
  if (document.activeElement !== byId("clock")) showClock();
}

function showClock() {
  byId("clock").value = clock(FRAMES.t[frame]);
  byId("clock").setCustomValidity("");
}

function drawStrip() {
  const { pen, width, height } = surface(byId("strip"));
  const px = (t) => ((t - SPAN[0]) / (SPAN[1] - SPAN[0])) * width;
  for (const wanted of ["tracking", "waiting", "searching", "ambiguous", "lost"]) { // Trouble on top.
    pen.fillStyle = COLORS[wanted];
    for (const { status, start, end } of EPISODES)
      if (status === wanted) pen.fillRect(px(start), 7, Math.max(px(end) - px(start), 2), height);
  }
  for (const event of EVENTS.filter(({ kind }) => kind !== "found")) {
    pen.fillStyle = COLORS[eventColor(event)];
    pen.fill(new Path2D(`M${px(event.t)} 7l5 -7h-10z`));
  }
}

function layOut() {
  drawStrip();
  for (const chart of charts) chart.layOut();
  byId("whole").disabled = timeWindow[0] <= SPAN[0] && timeWindow[1] >= SPAN[1];
  draw();
}

function showTimes(window) {
  timeWindow = [Math.max(window[0], SPAN[0]), Math.min(window[1], SPAN[1])];
  layOut();
}

function seek(to) {
  time = Math.min(Math.max(to, SPAN[0]), SPAN[1]);
  frame = nearest(FRAMES.t, time);
  draw();
}

function stopAt(wanted) {
  play(false);
  frame = Math.min(Math.max(wanted, 0), FRAMES.t.length - 1);
  time = FRAMES.t[frame];
  draw();
}

function play(on) {
  cancelAnimationFrame(playing);
  playing = false;
  byId("play").textContent = on ? "Pause" : "Play";
  if (!on) return;
  if (time >= SPAN[1]) time = SPAN[0];
  let before = performance.now();
  const tick = () => {
    const now = performance.now();
    seek(time + ((now - before) / 1000) * parseFloat(byId("speed").value));
    before = now;
    if (time < SPAN[1]) playing = requestAnimationFrame(tick); else play(false);
  };
  playing = requestAnimationFrame(tick);
}

function follow(on) {
  following = on;
  byId("follow").setAttribute("aria-pressed", on);
  if (on) overview.scale = Math.max(overview.scale, overview.canvas.clientHeight / Math.max(16, 3 * ellipse(FRAMES.row[frame]).major || 0));
}

/** Pause on a moment, with the robot in view and the charts on the seconds around it. */
function visit(moment) {
  stopAt(moment.frame);
  byId("speed").selectedIndex = 0;
  follow(lastPlaced(FRAMES.row[frame]) >= 0);
  showTimes([Math.min(moment.t, time) - 15, moment.t + 15]);
  byId("stage").scrollIntoView({ block: "nearest" });
}
