// Time series that share one cursor and one window.

const MARGIN = { left: 56, right: 8, top: 10, bottom: 18 };
let timeWindow = [...SPAN];

const scaled = (values, factor) => values.map((value) => value * factor);

/** Limits that show all the values in the window or, with `share` below 1, that share of them. */
function limits(series, share, symmetric) {
  const sizes = [];
  for (const { t, values, upper } of series)
    for (const column of upper ? [values, upper] : [values])
      column.forEach((value, i) => {
        if (Number.isFinite(value) && t[i] >= timeWindow[0] && t[i] <= timeWindow[1]) sizes.push(Math.abs(value));
      });
  const sorted = Float32Array.from(sizes).sort();
  const top = Math.min(1.08 * sorted.at(-1), 2 * sorted[Math.floor(share * (sorted.length - 1))] || Infinity) || 1;
  return [symmetric ? -top : 0, top];
}

/** Limits about the values in the window, wherever they are, and at least `least` apart. */
function extent(series, least) {
  let low = Infinity, high = -Infinity;
  for (const { t, values } of series)
    values.forEach((value, i) => {
      if (Number.isFinite(value) && t[i] >= timeWindow[0] && t[i] <= timeWindow[1]) [low, high] = [Math.min(low, value), Math.max(high, value)];
    });
  if (low > high) return [-least / 2, least / 2];
  const margin = Math.max(0.08 * (high - low), (least - (high - low)) / 2);
  return [low - margin, high + margin];
}

/** Seconds between ticks: round in seconds, or in minutes. */
function timeStep(least) {
  return least < 10 || SPAN[1] < 120 ? roundStep(least) : [10, 15, 30].find((step) => step >= least) ?? 60 * roundStep(Math.max(least / 60, 1));
}

class Chart {
  /**
   * Each of `series` is {t, gap, values, color, label}, with `upper` for a band or `dots` for points. No line leads to a
   * point whose `gap` is set. `format` writes a value with its unit. `range` gives the limits, in place of `limits`.
   */
  constructor(title, caption, series, { format = short, range = null, share = 1, symmetric = false, scaleBy = series } = {}) {
    const card = element(byId("charts"), "div", "", "card"), heading = element(card, "h2", title);
    element(heading, "span", caption, "caption");
    for (const { label, color } of series) if (label) swatch(element(heading, "span", "", "caption"), color, label);
    Object.assign(this, { title, series, format, range, share, symmetric, scaleBy, canvas: element(card, "canvas") });
    this.backdrop = document.createElement("canvas");
  }

  px(t) {
    return MARGIN.left + ((t - timeWindow[0]) / (timeWindow[1] - timeWindow[0])) * this.wide;
  }

  timeAt(px) {
    return timeWindow[0] + Math.min(Math.max((px - MARGIN.left) / this.wide, 0), 1) * (timeWindow[1] - timeWindow[0]);
  }

  /** The values under a pixel, as lines of text. */
  describe(px) {
    const time = this.timeAt(px), lines = [clock(time, 2)];
    for (const { t, values, upper, label } of this.series) {
      const i = nearest(t, time);
      if (!Number.isFinite(values[i]) || Math.abs(this.px(t[i]) - px) > 30) continue;
      lines.push(`${label ?? this.title}: ${this.format(values[i])}${upper ? ` to ${this.format(upper[i])}` : ""}`);
    }
    return lines.join("\n");
  }

  /** Draw all but the cursor, which moves far more often. */
  layOut() {
    const { pen, width, height } = surface(this.backdrop, this.canvas.clientWidth, this.canvas.clientHeight);
    const [low, high] = this.range?.(this.series) ?? limits(this.scaleBy, this.share, this.symmetric);
    const floor = height - MARGIN.bottom, tall = floor - MARGIN.top, wide = (this.wide = width - MARGIN.left - MARGIN.right);
    const py = (value) => floor - Math.min(Math.max((value - low) / (high - low), -1), 2) * tall;
    const rule = (text, x, y, ...line) => {
      pen.fillStyle = COLORS.grid;
      pen.fillRect(...line);
      pen.fillStyle = COLORS.faint;
      pen.fillText(text, Math.min(Math.max(x(pen.measureText(text).width), 0), width - pen.measureText(text).width), y);
    };
    const step = roundStep((high - low) / 5), tick = timeStep(((timeWindow[1] - timeWindow[0]) * 70) / wide);
    const digits = Math.max(-Math.floor(Math.log10(tick) + 1e-9), 0);
    for (let i = Math.ceil(low / step); i * step <= high; i++)
      rule(this.format(i * step), (text) => MARGIN.left - 6 - text, py(i * step) + 4, MARGIN.left, py(i * step), wide, 1);
    for (let i = Math.ceil(timeWindow[0] / tick); i * tick <= timeWindow[1]; i++)
      rule(clock(i * tick, digits), (text) => this.px(i * tick) - text / 2, height - 4, this.px(i * tick), MARGIN.top, 1, tall);
    pen.save();
    pen.clip(new Path2D(`M${MARGIN.left} ${MARGIN.top - 2}h${wide}v${tall + 4}h${-wide}z`));
    for (const { status, start, end } of EPISODES) {
      pen.fillStyle = COLORS[status] + "30";
      if (status !== "tracking") pen.fillRect(this.px(start), MARGIN.top, Math.max(this.px(end) - this.px(start), 1), tall);
    }
    for (const event of EVENTS) {
      pen.fillStyle = COLORS[eventColor(event)];
      for (let y = MARGIN.top; y < floor; y += 6) pen.fillRect(this.px(event.t) - 0.5, y, 1, 3);
    }
    for (const series of this.series) this.plot(pen, py, series);
    pen.restore();
    this.markClipped(pen, low, high, floor);
  }

  plot(pen, py, { t, gap, values, upper, color, dots }) {
    const first = Math.max(nearest(t, timeWindow[0]) - 1, 0), last = Math.min(nearest(t, timeWindow[1]) + 1, t.length - 1);
    const ink = COLORS[color] + (upper ? "48" : "");
    Object.assign(pen, { fillStyle: ink, strokeStyle: ink, lineWidth: last - first > 3000 ? 0.6 : 1.2 });
    for (let start = first, end; start <= last; start = end) {
      end = start + 1;
      if (!Number.isFinite(values[start])) continue;
      while (end <= last && Number.isFinite(values[end]) && !gap[end]) end++;
      pen.beginPath();
      for (let i = start; i < end; i++)
        if (dots || end - start === 1) dot(pen, this.px(t[i]), py(values[i]), dots ? 1.2 : 2.2);
        else pen.lineTo(this.px(t[i]), py(values[i]));
      if (dots || end - start === 1) continue;
      if (upper) for (let i = end - 1; i >= start; i--) pen.lineTo(this.px(t[i]), py(upper[i]));
      if (upper) pen.fill(); else pen.stroke();
    }
  }

  /** A triangle on the edge wherever a value is off the scale, and the largest of them in words. */
  markClipped(pen, low, high, floor) {
    this.clipped = 0;
    for (const { t, values, upper, color } of this.series) {
      pen.fillStyle = COLORS[color];
      for (const column of upper ? [values, upper] : [values]) {
        let marked = -Infinity;
        column.forEach((value, i) => {
          if (!(value > high || value < low) || t[i] < timeWindow[0] || t[i] > timeWindow[1]) return;
          if (Math.abs(value) > Math.abs(this.clipped)) this.clipped = value;
          if (this.px(t[i]) - marked < 7) return;
          marked = this.px(t[i]);
          pen.fill(new Path2D(value > high ? `M${marked} 1l4 7h-8z` : `M${marked} ${floor + 5}l4 -7h-8z`));
        });
      }
    }
    if (!this.clipped) return;
    const text = `off the scale: up to ${this.format(this.clipped)}`;
    Object.assign(pen, { fillStyle: COLORS.ink, strokeStyle: COLORS.card, lineWidth: 4, textAlign: "right" });
    for (const write of ["strokeText", "fillText"]) pen[write](text, MARGIN.left + this.wide - 2, MARGIN.top + 12);
  }

  draw(time, selection) {
    const { pen, width, height } = surface(this.canvas), tall = height - MARGIN.top - MARGIN.bottom;
    pen.drawImage(this.backdrop, 0, 0, width, height);
    pen.fillStyle = COLORS.ink;
    if (time >= timeWindow[0] && time <= timeWindow[1]) pen.fillRect(this.px(time) - 0.5, MARGIN.top, 1, tall);
    pen.fillStyle = COLORS.ink + "20";
    if (selection) pen.fillRect(this.px(selection[0]), MARGIN.top, this.px(selection[1]) - this.px(selection[0]), tall);
  }
}

/** Whether a row's pose is only the best candidate, which the robot was not given. */
const isCandidate = (row) => !ROWS.published[row] || statusOf(row) === "lost";

function makeCharts() {
  const own = (values, color, label) => ({ t: ROWS.t, gap: ROWS.gap, values, color, label });
  const charts = [], degrees = (value) => `${short(value)}°`;
  const against = (pick, extra = {}) =>
    OTHERS.filter(({ errors }) => errors.t.length).map(({ errors, color, label }) => (
      { t: errors.t, gap: errors.gap, values: pick(errors), color, label, ...extra }));

  if (IN_SPACE) {
    const published = (values, factor) => values.map((value, row) => (ROWS.published[row] ? value * factor : NaN));
    const tilts = [own(published(ROWS.roll, DEGREES), "scan", "roll"), own(published(ROWS.pitch, DEGREES), "cloud", "pitch")];
    charts.push(
      new Chart("Height", "z of the base in the map", [own(published(ROWS.z, 1), "tracking")], { format: (z) => `${fixed(z, 2)} m`, range: (series) => extent(series, 0.2) }),
      new Chart("Tilt", "", tilts, { format: (angle) => `${fixed(angle, 1)}°`, range: (series) => extent(series, 2) }),
    );
  }
  if (against((errors) => errors.x).length) {
    const radius = ROWS.reach ?? ROWS.t.map((_, row) => ellipse(row).major);
    const band = { ...own(scaled(radius, 0), "cloud", IN_SPACE ? "95% ellipsoid" : "95% ellipse"), upper: radius };
    const distances = against((errors) => errors.x.map((x, i) => Math.hypot(x, errors.y[i], errors.z?.[i] ?? 0)));
    // The errors set the scale, with the usual ellipse; a search's would flatten them.
    const radii = radius.filter(Number.isFinite).sort(), usual = own(radius.map(() => 1.15 * radii[radii.length >> 1]));
    charts.push(new Chart("Position error", "", [band, ...distances], { format: metres, scaleBy: [usual, ...distances] }));
    const turns = against((errors) => scaled(errors.turn ?? errors.yaw, DEGREES));
    charts.push(new Chart(IN_SPACE ? "Rotation error" : "Yaw error", "", turns, { format: degrees, symmetric: !IN_SPACE }));
  }
  const motion = unpackAll(DATA.motion.columns);
  const sources = [["other", "scan", DATA.motion.other], ...(DATA.motion.has_wheels ? [["wheel", "cloud", "wheel odometry"]] : [])];
  for (const [title, name, factor, unit] of [["Speed", "speed", 1, " m/s"], ["Turn rate", "turn", DEGREES, "°/s"]]) {
    const series = sources.map(([source, color, label]) => (
      { t: motion.t, gap: motion.gap, values: scaled(motion[`${source}_${name}`], factor), color, label }));
    charts.push(new Chart(title, "", series, { format: (value) => short(value) + unit, share: 0.98, symmetric: true }));
  }
  const fits = [["tracking", "of the published pose", false], ["waiting", "of the best candidate, not published", true]]
    .map(([color, label, wanted]) => own(ROWS.fit.map((fit, row) => (isCandidate(row) === wanted ? fit : NaN)), color, label));
  charts.push(new Chart("Fit", "how well a pose explains each measurement", fits.filter(({ values }) => values.some(Number.isFinite)), { range: () => [0, 1] }));
  const levels = DATA.levels.map((level) => `${short(level * 100)}%`);
  for (const axis of IN_SPACE ? ["x", "y", "z", "roll", "pitch", "yaw"] : ["x", "y", "yaw"]) {
    const [factor, format] = ["x", "y", "z"].includes(axis) ? [1, metres] : [DEGREES, degrees];
    const quantile = (i) => scaled(ROWS[`${axis}_q${i}`], factor), series = [];
    for (let i = 0, j = levels.length - 1; i <= j; i++, j--)
      series.push(i < j ? { ...own(quantile(i), "cloud", `${levels[i]} to ${levels[j]}`), upper: quantile(j) } : own(quantile(i), "cloud", levels[i]));
    series.push(...against((errors) => scaled(errors[axis], -factor), { dots: true }).slice(0, 1));
    charts.push(new Chart(`Quantiles of ${axis}`, "from the estimate", series, { format, share: 0.97, symmetric: true }));
  }
  charts.push(
    new Chart("Retained", "", [own(ROWS.particles, "cloud", "particles"), own(ROWS.hypotheses, "ambiguous", "hypotheses")], { share: 0.99 }),
    new Chart("Compression error", "how far the particles kept are from all those drawn; 0 is no loss", [own(ROWS.compression_error, "faint")]),
  );
  return charts;
}
