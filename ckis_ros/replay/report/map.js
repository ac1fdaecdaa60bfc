// The map with the path, the scan and the cloud, and the close-up of the cloud.

const picture = new Image(), inked = document.createElement("canvas");
const layers = { path: true, scan: true, cloud: true };

/** A window on the plane: its centre in metres, and pixels a metre. */
class View {
  constructor(canvas) { Object.assign(this, { canvas, x: 0, y: 0, scale: 1 }); }
  px(x) { return this.canvas.clientWidth / 2 + (x - this.x) * this.scale; }
  py(y) { return this.canvas.clientHeight / 2 - (y - this.y) * this.scale; }
  at(px, py) {
    return [this.x + (px - this.canvas.clientWidth / 2) / this.scale, this.y - (py - this.canvas.clientHeight / 2) / this.scale];
  }
  /** Scale by `factor`, keeping the place under a pixel where it is. */
  zoom(factor, px = this.canvas.clientWidth / 2, py = this.canvas.clientHeight / 2) {
    const [x, y] = this.at(px, py), scale = Math.min(Math.max(this.scale * factor, 1e-3), 5000), ratio = this.scale / scale;
    Object.assign(this, { scale, x: x + (this.x - x) * ratio, y: y + (this.y - y) * ratio });
  }
  fit([left, bottom, right, top]) {
    this.x = (left + right) / 2;
    this.y = (bottom + top) / 2;
    this.scale = 0.92 * Math.min(this.canvas.clientWidth / (right - left), this.canvas.clientHeight / (top - bottom));
  }
}
const overview = new View(byId("map"));
const closeUp = new View(byId("cloud"));
let cloudZoom = 1;

/** The map's image holds only opacity, which is coloured here to suit the theme. */
function inkMap() {
  if (!picture.naturalWidth) return;
  const pen = Object.assign(inked, { width: picture.naturalWidth, height: picture.naturalHeight }).getContext("2d");
  pen.drawImage(picture, 0, 0);
  Object.assign(pen, { globalCompositeOperation: "source-in", fillStyle: COLORS.ink });
  pen.fillRect(0, 0, inked.width, inked.height);
  Object.assign(pen, { globalCompositeOperation: "destination-over", fillStyle: COLORS.card });
  pen.fillRect(0, 0, inked.width, inked.height);
}

function drawGround(view) {
  const { pen, width, height } = surface(view.canvas);
  pen.fillStyle = COLORS.card;
  pen.fillRect(0, 0, width, height);
  if (picture.naturalWidth) {
    pen.fillStyle = COLORS.ink + "21"; // As unknown cells are.
    pen.fillRect(0, 0, width, height);
    const { origin, resolution } = DATA.map, size = resolution * view.scale;
    pen.save();
    pen.translate(view.px(origin[0]), view.py(origin[1]));
    pen.rotate(-origin[2]);
    pen.scale(size, -size);
    pen.imageSmoothingEnabled = size * devicePixelRatio < 2;
    pen.imageSmoothingQuality = "high";
    pen.drawImage(inked, 0, 0);
    pen.restore();
  } else {
    drawGrid(pen, view, width, height);
  }
  return pen;
}

function drawGrid(pen, view, width, height) {
  const step = roundStep(70 / view.scale), [x0, y0] = DATA.origin;
  const [left, top] = view.at(0, 0), [right, bottom] = view.at(width, height);
  const rule = (value, x, y, w, h, labelX, labelY) => {
    pen.fillStyle = COLORS.grid;
    pen.fillRect(x, y, w, h);
    pen.fillStyle = COLORS.faint;
    if (view === overview && labelY < height - 32) pen.fillText(Number(value.toFixed(3)), labelX, labelY);
  };
  for (let i = Math.ceil((left + x0) / step); i * step < right + x0; i++)
    rule(i * step, view.px(i * step - x0), 0, 1, height, view.px(i * step - x0) + 3, 12);
  for (let i = Math.ceil((bottom + y0) / step); i * step < top + y0; i++)
    rule(i * step, 0, view.py(i * step - y0), width, 1, 3, view.py(i * step - y0) - 3);
}

function drawScaleBar(pen, view) {
  const length = roundStep(40 / view.scale), y = view.canvas.clientHeight - 12;
  pen.fillStyle = COLORS.ink;
  pen.fillRect(12, y, length * view.scale, 2);
  pen.fillText(metres(length), 12, y - 5);
}

function dot(pen, x, y, radius) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

/** A line through the points, broken where `joined(i)` is false, and coloured by `colorOf(i)`. */
function drawLine(pen, view, { x, y }, width, colorOf, joined = () => true) {
  pen.lineWidth = width;
  pen.lineCap = "round";
  pen.beginPath();
  let color = null;
  for (let i = 0; i < x.length; i++) {
    if (colorOf(i) !== color) {
      pen.stroke();
      pen.beginPath();
      pen.strokeStyle = color = colorOf(i);
      if (i) pen.moveTo(view.px(x[i - 1]), view.py(y[i - 1]));
    }
    if (!i || Number.isNaN(x[i - 1]) || !joined(i)) pen.moveTo(view.px(x[i]), view.py(y[i]));
    pen.lineTo(view.px(x[i]), view.py(y[i]));
  }
  pen.stroke();
}

function drawLandmarks(pen, view) {
  pen.fillStyle = COLORS.landmark;
  for (const [name, x, y] of DATA.landmarks) {
    pen.fill(new Path2D(`M${view.px(x)} ${view.py(y) - 6}l6 6l-6 6l-6 -6z`));
    if (DATA.landmarks.length <= 60 || view.scale > 40) pen.fillText(name, view.px(x) + 8, view.py(y) + 4);
  }
}

function drawChanges(pen, view) {
  const size = Math.max(DATA.map.cell * view.scale + 0.5, 1.6), left = view.px(0) - size / 2, top = view.py(0) - size / 2;
  for (const [name, cells] of CHANGES.filter(([name]) => layers[name])) {
    pen.fillStyle = COLORS[name];
    for (let i = 0; i < cells.length; i += 2) pen.fillRect(left + cells[i] * view.scale, top - cells[i + 1] * view.scale, size, size);
  }
}

/** The last row at or before this one that has a pose, or -1. */
function lastPlaced(row, published = false) {
  while (row >= 0 && !(published ? ROWS.published[row] : Number.isFinite(ROWS.x[row]))) row--;
  return row;
}

/** A ring where the robot was thought to be before each event, and a dashed line along each jump. */
function drawEvents(pen, view) {
  for (const event of EVENTS) {
    const from = lastPlaced(FRAMES.row[event.frame], true), to = FRAMES.row[event.frame + 1];
    if (from < 0 || event.kind === "found") continue;
    const [x, y] = [view.px(ROWS.x[from]), view.py(ROWS.y[from])];
    Object.assign(pen, { strokeStyle: COLORS[eventColor(event)], lineWidth: 2 });
    pen.stroke(new Path2D(`M${x - 8} ${y}a8 8 0 1 0 16 0a8 8 0 1 0 -16 0`));
    if (event.kind !== "relocated" || !Number.isFinite(ROWS.x[to])) continue;
    pen.setLineDash([6, 6]);
    pen.stroke(new Path2D(`M${x} ${y}L${view.px(ROWS.x[to])} ${view.py(ROWS.y[to])}`));
    pen.setLineDash([]);
  }
}

/** From the base to the map. With no pose, things are shown about the middle of the close-up. */
function placer(row) {
  const cos = Math.cos(ROWS.yaw[row]), sin = Math.sin(ROWS.yaw[row]);
  return Number.isNaN(cos) ? (x, y) => [x, y] : (x, y) => [ROWS.x[row] + cos * x - sin * y, ROWS.y[row] + sin * x + cos * y];
}

function drawScan(pen, view, frame) {
  const place = placer(FRAMES.row[frame]);
  pen.fillStyle = COLORS.scan;
  for (let i = FRAMES.scanEnd[frame - 1] ?? 0; i < FRAMES.scanEnd[frame]; i++) {
    const [x, y] = place(FRAMES.scans[2 * i] / 100, FRAMES.scans[2 * i + 1] / 100);
    dot(pen, view.px(x), view.py(y), 1.7);
  }
}

function sightings(frame) {
  const all = [];
  for (let i = FRAMES.sightingEnd[frame - 1] ?? 0; i < FRAMES.sightingEnd[frame]; i++) {
    const [name, x, y, distance, ahead, left] = FRAMES.sightings.subarray(6 * i, 6 * i + 6);
    all.push({ name: DATA.frames.names[name], x, y, distance, ahead, left });
  }
  return all;
}

/** A range is a circle about its anchor. A detection is a ray from the robot to where it puts the landmark. */
function drawSightings(pen, view, frame) {
  const row = FRAMES.row[frame], place = placer(row);
  Object.assign(pen, { strokeStyle: COLORS.scan, fillStyle: COLORS.scan, lineWidth: 1.2 });
  for (const { x, y, distance, ahead, left } of sightings(frame)) {
    pen.stroke(new Path2D(`M${view.px(x)} ${view.py(y) - 10}l10 10l-10 10l-10 -10z`));
    if (Number.isNaN(ahead)) {
      pen.beginPath();
      pen.arc(view.px(x), view.py(y), distance * view.scale, 0, 2 * Math.PI);
      pen.stroke();
    } else if (Number.isFinite(ROWS.x[row])) {
      const [seenX, seenY] = place(ahead, left);
      pen.stroke(new Path2D(`M${view.px(ROWS.x[row])} ${view.py(ROWS.y[row])}L${view.px(seenX)} ${view.py(seenY)}`));
      dot(pen, view.px(seenX), view.py(seenY), 3);
    }
  }
}

function particles(frame) {
  const row = FRAMES.row[frame], all = [];
  for (let i = FRAMES.cloudEnd[frame - 1] ?? 0; i < FRAMES.cloudEnd[frame]; i++) {
    const [x, y, yaw, weight] = FRAMES.clouds.subarray(4 * i, 4 * i + 4);
    all.push({ x: ROWS.x[row] + x, y: ROWS.y[row] + y, yaw, weight });
  }
  return all;
}

/** The particles, with areas by weight, and the 95% ellipse of the whole posterior. */
function drawCloud(pen, view, frame, size) {
  const row = FRAMES.row[frame], cloud = particles(frame);
  const heaviest = Math.max(...cloud.map((particle) => particle.weight));
  pen.fillStyle = pen.strokeStyle = COLORS.cloud;
  pen.lineWidth = 1;
  pen.globalAlpha = 0.65;
  for (const { x, y, yaw, weight } of cloud) {
    const radius = Math.max(1.5, size * Math.sqrt(weight / heaviest));
    dot(pen, view.px(x), view.py(y), radius);
    pen.stroke(new Path2D(`M${view.px(x)} ${view.py(y)}l${(radius + size) * Math.cos(yaw)} ${-(radius + size) * Math.sin(yaw)}`));
  }
  const { major, minor, angle } = ellipse(row);
  pen.beginPath();
  pen.ellipse(view.px(ROWS.x[row]), view.py(ROWS.y[row]), major * view.scale, minor * view.scale, -angle, 0, 2 * Math.PI);
  pen.stroke();
  pen.globalAlpha = 1;
}

function ellipse(row) {
  const xx = ROWS.cov_xx[row], xy = ROWS.cov_xy[row], yy = ROWS.cov_yy[row], spread = Math.hypot((xx - yy) / 2, xy);
  const axis = (variance) => Math.sqrt(5.9915 * Math.max(variance, 0));
  return { major: axis((xx + yy) / 2 + spread), minor: axis((xx + yy) / 2 - spread), angle: Math.atan2(2 * xy, xx - yy) / 2 };
}

function drawRobot(pen, view, row) {
  pen.save();
  pen.translate(view.px(ROWS.x[row]), view.py(ROWS.y[row]));
  pen.rotate(-ROWS.yaw[row]);
  const arrow = new Path2D("M11 0L-7 7L-3 0L-7 -7z");
  Object.assign(pen, { fillStyle: ROWS.published[row] ? COLORS.ink : COLORS[statusOf(row)], strokeStyle: COLORS.card, lineWidth: 3 });
  pen.stroke(arrow);
  pen.fill(arrow);
  pen.restore();
}

function drawOverview(frame) {
  const pen = drawGround(overview), row = FRAMES.row[frame];
  if (CHANGES.length) drawChanges(pen, overview);
  if (layers.path) drawLine(pen, overview, ROWS, 2, (i) => COLORS[statusOf(i)] + "c0", (i) => !ROWS.jumped[i]);
  for (const other of OTHERS) if (layers[other.label]) drawLine(pen, overview, other.path, 0.8, () => COLORS[other.color] + "a0");
  if (layers.events) drawEvents(pen, overview);
  if (layers.landmarks) drawLandmarks(pen, overview);
  if (layers.measurement) drawSightings(pen, overview, frame);
  if (Number.isFinite(ROWS.x[row])) {
    if (layers.scan) drawScan(pen, overview, frame);
    if (layers.cloud) drawCloud(pen, overview, frame, 4);
    drawRobot(pen, overview, row);
  }
  drawScaleBar(pen, overview);
}

function drawCloseUp(frame) {
  const row = FRAMES.row[frame], x = ROWS.x[row], y = ROWS.y[row];
  const placed = Number.isFinite(x), { pen, width, height } = surface(closeUp.canvas);
  const distances = placed ? particles(frame).map((p) => Math.hypot(p.x - x, p.y - y)) : [];
  const reach = (placed ? roundStep(Math.max(ellipse(row).major, ...distances, 0.01)) : 10) / cloudZoom;
  closeUp.fit(placed ? [x - reach, y - reach, x + reach, y + reach] : [-reach, -reach, reach, reach]);
  if (placed && reach >= 1) drawGround(closeUp); else drawGrid(pen, closeUp, width, height);
  if (placed) {
    drawCloud(pen, closeUp, frame, 6);
    for (const other of OTHERS) {
      const pair = errorAt(other, frame);
      if (!pair) continue;
      Object.assign(pen, { strokeStyle: COLORS[other.color], lineWidth: 2 });
      pen.stroke(new Path2D(`M${closeUp.px(x - pair.x) - 7} ${closeUp.py(y - pair.y)}h14m-7 -7v14`));
    }
  } else {
    drawScan(pen, closeUp, frame);
    pen.fillStyle = COLORS.faint;
    pen.fillText("No pose; the scan from the robot", 8, 14);
  }
  drawScaleBar(pen, closeUp);
}

/** The error against another trajectory at a frame, if the two were paired there. */
function errorAt({ atFrames: { x, y, z } }, frame) {
  return Number.isNaN(x[frame]) ? null : { x: x[frame], y: y[frame], z: z?.[frame] ?? 0 };
}
