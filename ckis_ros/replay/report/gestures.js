// Mouse and touch on the canvases. One finger moving up or down scrolls the page; two move and zoom a view.

/** Calls `move` while one pointer is dragged, and `release` with whether it was. */
function onDrag(canvas, move, release) {
  canvas.onpointerdown = (down) => {
    const cancel = () => {
      canvas.onpointermove = canvas.onpointerup = selection = null;
      draw();
    };
    if (!down.isPrimary) return cancel();
    let dragged = false, last = down;
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (event) => {
      dragged ||= Math.hypot(event.offsetX - down.offsetX, event.offsetY - down.offsetY) > 4;
      if (dragged) [last] = [event, move(down, last, event)];
    };
    canvas.onpointercancel = cancel;
    canvas.onpointerup = (event) => {
      canvas.onpointermove = canvas.onpointerup = null;
      release(dragged, event);
    };
  };
}

/** Calls `zoom` with a factor and a pixel for the wheel or a pinch, and `pan` with pixels for two fingers. */
function onZoom(canvas, zoom, pan = () => {}) {
  let last = null;
  const pinch = (event) => {
    if (event.touches.length !== 2) return (last = null);
    event.preventDefault();
    const [a, b] = event.touches, { left, top } = canvas.getBoundingClientRect();
    const now = { x: (a.clientX + b.clientX) / 2 - left, y: (a.clientY + b.clientY) / 2 - top, apart: Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) };
    if (last?.apart && event.type === "touchmove") {
      pan(now.x - last.x, now.y - last.y);
      zoom(now.apart / last.apart, now.x, now.y);
      draw();
    }
    last = now;
  };
  for (const type of ["touchstart", "touchmove"]) canvas.addEventListener(type, pinch, { passive: false });
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
    draw();
  }, { passive: false });
}

/** Shows what `describe` says of the pixel under the mouse. */
function onHover(canvas, describe) {
  const tip = byId("tip");
  canvas.addEventListener("pointermove", (event) => {
    Object.assign(tip, { hidden: event.pointerType === "touch", textContent: describe(event.offsetX, event.offsetY) });
    tip.style.left = `${Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 4)}px`;
    tip.style.top = `${Math.max(event.clientY - tip.offsetHeight - 10, 0)}px`;
  });
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
}

function panMap(dx, dy) {
  follow(false);
  overview.x -= dx / overview.scale;
  overview.y += dy / overview.scale;
}

function seekToPlace(x, y) {
  const distances = Array.from(FRAMES.row, (row) => Math.hypot(ROWS.x[row] - x, ROWS.y[row] - y));
  const least = Math.min(...distances.filter(Number.isFinite));
  if (least * overview.scale < 20) seek(FRAMES.t[distances.indexOf(least)]);
}

const zoomCloud = (factor) => (cloudZoom = Math.min(Math.max(cloudZoom * factor, 1e-4), 1e4));

onDrag(overview.canvas, (_, last, event) => {
  panMap(event.offsetX - last.offsetX, event.offsetY - last.offsetY);
  draw();
}, (dragged, event) => dragged || seekToPlace(...overview.at(event.offsetX, event.offsetY)));
onZoom(overview.canvas, (...how) => overview.zoom(...how), panMap);
onHover(overview.canvas, (px, py) => overview.at(px, py).map((value, axis) => `${"xy"[axis]} ${fixed(value + DATA.origin[axis], 2)} m`).join(", "));
onZoom(closeUp.canvas, zoomCloud);

const stripTime = (px) => SPAN[0] + (px / byId("strip").clientWidth) * (SPAN[1] - SPAN[0]);
onDrag(byId("strip"), (_, __, event) => seek(stripTime(event.offsetX)), (_, event) => seek(stripTime(event.offsetX)));
onHover(byId("strip"), (px) => `${clock(stripTime(px))}: ${statusOf(nearest(ROWS.t, stripTime(px)))}`);

for (const chart of charts) {
  let beforeClick = frame; // A double click resets the zoom, and undoes what its clicks did to the time.
  chart.canvas.onmousedown = (event) => event.detail === 1 && (beforeClick = frame);
  onDrag(chart.canvas, (down, _, event) => {
    selection = [chart.timeAt(down.offsetX), chart.timeAt(event.offsetX)].sort((a, b) => a - b);
    draw();
  }, (dragged, event) => {
    const chosen = dragged && selection[1] - selection[0] > 0.01 ? selection : timeWindow;
    selection = null;
    if (dragged) showTimes(chosen); else seek(chart.timeAt(event.offsetX));
  });
  chart.canvas.ondblclick = () => {
    stopAt(beforeClick);
    showTimes(SPAN);
  };
  onHover(chart.canvas, (px) => chart.describe(px));
}
