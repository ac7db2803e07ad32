// The map: frames from past into future, with zoom, marks and a chosen cell.

import { MINUTE, byId, clock, fill, forecastPath, get, html, percent, roundUp, svg } from "./dom.js";

const FRAME_MS = 350, RESTS_AT_ENDS = 3, MOST_ZOOM = 32;
const [map, slider] = [byId("map"), byId("slider")];
const view = { zoom: 1, x: 0.5, y: 0.5 };
let latest, backdrop, chosen, onChoose;
let threshold = null, alerting = [], pictures = [], backdropKey = "", rests = 0;
let isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;

export async function showMap(forecast, status, choose) {
  const key = JSON.stringify([forecast.name, status.feeds.map((feed) => Boolean(feed.issued)), status.rules.map((rule) => rule.feed)]);
  if (key !== backdropKey) {
    if (forecast.name !== latest?.name) chosen = undefined;
    backdrop = await get(`${forecastPath(forecast.name)}/backdrop`);
    backdropKey = key;
  }
  const isNew = forecast.issued !== latest?.issued || forecast.name !== latest.name;
  const step = latest ? slider.valueAsNumber : 0;
  [latest, onChoose] = [forecast, choose];
  alerting = status.rules.filter((rule) => rule.state === "alert").map((rule) => rule.name);
  byId("map-card").hidden = false;
  byId("viewport").style.setProperty("--shape", (backdrop.columns * backdrop.cell_km[1]) / (backdrop.rows * backdrop.cell_km[0]));
  Object.assign(slider, { min: latest.first_step, max: latest.last_step });
  slider.value = step;
  if (isNew) setLayer(latest.thresholds.includes(threshold) ? threshold : null);
  const first = backdrop.marks.find((mark) => mark.row !== null);
  if (!chosen && first) select(first.row, first.column);
  drawLines();
  drawFrame();
  place();
}

const timeAt = (step) => Date.parse(latest.issued) + step * latest.step_minutes * MINUTE;

function address(step) {
  const query = { step, issued: latest.issued, ...(step > 0 && threshold !== null && { threshold }) };
  return `${forecastPath(latest.name)}/map.png?${new URLSearchParams(query)}`;
}

function setLayer(value) {
  threshold = value;
  const button = (own, text) =>
    html("button", { "aria-pressed": own === threshold, onclick: () => showAhead(own) }, text);
  const chances = latest.thresholds.map((own) => button(own, `≥ ${own}`));
  const note = (text) => chances.length > 0 && html("span", {}, text);
  fill("layers", [button(null, "Rain"), note("Chance of"), ...chances, note("mm/h")]);
  const steps = Array.from({ length: latest.last_step - latest.first_step + 1 }, (_, n) => latest.first_step + n);
  pictures = steps.map((step) => Object.assign(new Image(), { src: address(step) }));
  const share = (step) => `${(100 * (step - steps[0])) / (steps.length - 1)}%`;
  slider.style.setProperty("--now", share(0));
  const stride = Math.ceil(steps.length / Math.min(8, slider.clientWidth / 60));
  fill("ticks", steps.filter((step) => step % stride === 0).map((step) =>
    html("span", { class: step ? "" : "now", style: { left: share(step) } }, clock(timeAt(step)))));
  drawFrame();
}

function showAhead(value) {
  if (value !== null && slider.valueAsNumber <= 0) slider.value = 1;
  setLayer(value);
}

function drawFrame() {
  const step = slider.valueAsNumber, isChance = step > 0 && threshold !== null;
  byId("frame").setAttribute("href", address(step));
  byId("moment").classList.toggle("is-ahead", step > 0);
  byId("moment-time").textContent = clock(timeAt(step));
  const kind = step > 0 ? `${isChance ? `chance of ≥ ${threshold} mm/h` : "forecast"}, +${step * latest.step_minutes} min` : "observed";
  byId("moment-kind").textContent = latest.is_stale ? `out of date, ${kind}` : kind;
  slider.setAttribute("aria-valuetext", `${clock(timeAt(step))}, ${kind}`);
  const swatch = (colour, text, more = {}) => html("div", more, html("i", { style: { background: colour } }), text);
  fill("legend", [
    ...backdrop.scales[isChance ? "probability" : "rain"].map(([from, colour]) => swatch(colour, isChance ? percent(from) : String(from))),
    html("span", {}, isChance ? "chance" : "mm/h"),
    swatch(backdrop.not_seen, "not seen", { class: "not-seen" }),
  ]);
}

function drawLines() {
  byId("frame").setAttribute("width", backdrop.columns);
  byId("frame").setAttribute("height", backdrop.rows);
  const areas = backdrop.marks.filter((mark) => mark.path);
  // A nested svg clips the coasts to the grid.
  fill("lines", svg("svg", { width: backdrop.columns, height: backdrop.rows },
    Object.entries(backdrop.lines).map(([name, d]) => svg("path", { class: name, d })),
    areas.map((mark) => svg("path", { class: `rule ${alerting.includes(mark.name) ? "is-alert" : ""}`, d: mark.path }, svg("title", {}, mark.name)))));
}

// Pixels per cell, and the pixel of the grid's north-west corner.
function geometry() {
  const { width, height } = map.getBoundingClientRect();
  const [tall, wide] = backdrop.cell_km;
  const perKm = view.zoom * Math.min(width / (backdrop.columns * wide), height / (backdrop.rows * tall));
  const [across, down] = [perKm * wide * backdrop.columns, perKm * tall * backdrop.rows];
  const within = (centre, room) => (room >= 1 ? 0.5 : Math.min(Math.max(centre, room / 2), 1 - room / 2));
  [view.x, view.y] = [within(view.x, width / across), within(view.y, height / down)];
  return { perKm, across, down, x: perKm * wide, y: perKm * tall, left: width / 2 - view.x * across, top: height / 2 - view.y * down };
}

function place() {
  if (!backdrop) return;
  const { perKm, x, y, left, top } = geometry();
  if (!perKm) return;
  map.classList.toggle("zoomed", view.zoom > 1);
  byId("cells").setAttribute("transform", `translate(${left} ${top}) scale(${x} ${y})`);
  const at = (cell) => `translate(${left + (cell.column + 0.5) * x} ${top + (cell.row + 0.5) * y})`;
  fill("marks", [
    ...backdrop.marks.filter((mark) => mark.row !== null).map((mark) =>
      svg("g", { transform: at(mark), class: mark.kind === "rule" && alerting.includes(mark.name) ? "is-alert" : "" },
        mark.kind === "rule" ? svg("circle", { r: 5 }) : svg("rect", { x: -3.5, y: -3.5, width: 7, height: 7 }),
        svg("text", { x: 13, y: mark.kind === "rule" ? 4 : 17 }, mark.name))),
    chosen && svg("circle", { class: "chosen", r: 9, transform: at(chosen) }),
  ]);
  const km = roundUp(40 / perKm);
  byId("ruler").textContent = `${Number(km.toPrecision(1))} km`;
  byId("ruler").style.width = `${km * perKm}px`;
}

function select(row, column) {
  if (row < 0 || column < 0 || row >= backdrop.rows || column >= backdrop.columns) return;
  chosen = { row, column };
  place();
  onChoose(chosen, backdrop.marks.find((mark) => mark.row === row && mark.column === column)?.name);
}

// The spot under the pointer, given in pixels from the middle, stays where it is.
function zoomBy(factor, right = 0, below = 0) {
  const { across, down } = geometry();
  const zoom = Math.min(Math.max(view.zoom * factor, 1), MOST_ZOOM);
  view.x += (right / across) * (1 - view.zoom / zoom);
  view.y += (below / down) * (1 - view.zoom / zoom);
  view.zoom = zoom;
  place();
}

function setPlaying(value) {
  isPlaying = value;
  byId("play").classList.toggle("is-playing", value);
  byId("play").setAttribute("aria-label", value ? "Pause" : "Play");
}

let drag = null;
map.onpointerdown = (event) => {
  drag = { x: event.clientX, y: event.clientY, moved: 0 };
  map.setPointerCapture(event.pointerId);
};
map.onpointermove = (event) => {
  if (!drag) return;
  const { across, down } = geometry();
  const [right, below] = [event.clientX - drag.x, event.clientY - drag.y];
  drag = { x: event.clientX, y: event.clientY, moved: drag.moved + Math.hypot(right, below) };
  view.x -= right / across;
  view.y -= below / down;
  place();
};
map.onpointerup = (event) => {
  const [{ x, y, left, top }, box] = [geometry(), map.getBoundingClientRect()];
  if (drag?.moved < 6) select(Math.floor((event.clientY - box.top - top) / y), Math.floor((event.clientX - box.left - left) / x));
  drag = null;
};
map.onpointercancel = () => (drag = null);
map.onwheel = (event) => {
  event.preventDefault();
  const box = map.getBoundingClientRect();
  zoomBy(event.deltaY < 0 ? 1.25 : 0.8, event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2);
};
map.onkeydown = (event) => {
  const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!move) return;
  event.preventDefault();
  const from = chosen ?? { row: backdrop.rows >> 1, column: backdrop.columns >> 1 };
  select(from.row + move[0], from.column + move[1]);
};
byId("zoom-in").onclick = () => {
  if (chosen && view.zoom === 1) Object.assign(view, { x: chosen.column / backdrop.columns, y: chosen.row / backdrop.rows });
  view.zoom = Math.min(2 * view.zoom, MOST_ZOOM);
  place();
};
byId("zoom-out").onclick = () => zoomBy(0.5);
byId("play").onclick = () => setPlaying(!isPlaying);
slider.oninput = () => {
  setPlaying(false);
  drawFrame();
};
new ResizeObserver(place).observe(map);
setPlaying(isPlaying);

setInterval(() => {
  if (!latest || !isPlaying || document.hidden) return;
  const step = slider.valueAsNumber;
  if ((step === 0 || step === latest.last_step) && rests++ < RESTS_AT_ENDS) return;
  const next = step < latest.last_step ? step + 1 : latest.first_step;
  if (!pictures[next - latest.first_step].complete) return;
  [slider.value, rests] = [next, 0];
  drawFrame();
}, FRAME_MS);
