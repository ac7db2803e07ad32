// Asks the server how things stand, again and again. When it cannot, nothing on the page may look calm.

import { placeView } from "./chart.js";
import { byId, clock, dayAndClock, fill, forecastPath, get, html, percent, span, zone } from "./dom.js";
import { showMap } from "./map.js";

const POLL_MS = 4000, MOST_CHARTS = 4, MOST_MESSAGES = 6;
const STATES = { alert: "Alert", quiet: "Quiet", unknown: "Unknown" };
const picked = { grid: null, cell: null, label: null, stations: {} };
let status, shown;

const pill = (kind, text) => html("span", { class: `pill ${kind}` }, text);
const row = (...children) => html("div", { class: "row" }, children);
const remark = (text) => html("p", { class: "quiet-text" }, text);
const chartWidth = () => Math.min(byId("rules").clientWidth, 730);

function showHead(isLost) {
  const stale = status.sources.filter((source) => source.is_stale).map((source) =>
    source.newest ? `No data from ${source.name} since ${dayAndClock(source.newest)}.` : `No data from ${source.name} yet.`);
  if (!stale.length) {
    stale.push(...status.feeds.filter((feed) => feed.is_stale).map((feed) => `No current forecast for ${feed.name}.`));
  }
  if (isLost) stale.splice(0, Infinity, `No contact with the server since ${clock(status.now)}.`);
  const alerts = status.rules.filter((rule) => rule.state === "alert");
  fill("banners", [
    stale.length > 0 && html("p", { class: "banner unknown" }, `${stale.join(" ")} That does not mean it is dry.`),
    alerts.length > 0 && html("p", { class: "banner alert" }, `Rain alert: ${alerts.map((rule) => rule.name).join(", ")}`),
  ]);
  const age = Math.min(...status.sources.map((source) => source.age_seconds ?? Infinity));
  const isFresh = !stale.length && status.feeds.length > 0;
  const words = isFresh ? `Data ${span(age)} old` : isLost ? "No contact" : stale.length ? "Out of date" : "Starting";
  Object.assign(byId("freshness"), { className: `pill ${isFresh ? "quiet" : "unknown"}`, textContent: words });
  byId("exercise").hidden = !status.is_exercise;
  byId("clock").textContent = dayAndClock(status.now, { timeZoneName: "short", ...(status.is_exercise && { year: "numeric" }) });
  document.title = `${alerts.length ? "ALERT · " : stale.length ? "Out of date · " : ""}Rainahead`;
}

function showRules() {
  const items = status.rules.map((rule) => {
    const share = rule.probability < 0.05 ? "under 5%" : rule.probability > 0.95 ? "over 95%" : percent(rule.probability);
    const chance = rule.probability === null ? "no current forecast" : share;
    return html("li", {},
      row(html("strong", {}, rule.name), pill(rule.state, rule.since ? `Alert since ${clock(rule.since)}` : STATES[rule.state])),
      html("div", { class: "gauge" },
        html("b", { style: { width: percent(rule.probability ?? 0) } }), html("i", { style: { left: percent(rule.fires_at) } })),
      row(html("span", {}, `${rule.condition}: ${chance}`), html("small", {}, `alerts at ${percent(rule.fires_at)}`)));
  });
  fill("rules", items.length ? items : html("li", {}, remark("The watch file has no [[alert]].")));
}

function showData() {
  fill("sources", status.sources.map((source) =>
    html("li", {},
      row(html("span", {}, source.name), pill(source.is_stale ? "unknown" : "quiet", source.newest ? `${span(source.age_seconds)} old` : "No data")),
      source.unreadable_files > 0 && html("small", {}, `Files that cannot be read: ${source.unreadable_files}`))));
  fill("problems", status.problems.map((problem) => html("li", {}, problem)));
  // A station's notes stand under its chart.
  const grids = status.feeds.filter((feed) => feed.kind === "grid");
  fill("notes", grids.flatMap(({ name, notes }) => notes.map((note) => html("li", {}, html("small", {}, `${name}: ${note}`)))));
}

function showSkill() {
  const cells = (tag, texts) => html("tr", {}, texts.map((text) => html(tag, {}, text)));
  const score = (value) => (value === null ? "–" : value.toFixed(2));
  const tables = status.feeds.filter((feed) => feed.skill.length).flatMap(({ name, kind, model, skill }) => [
    html("small", {}, `${model ?? name}, ${kind === "grid" ? `rain ≥ ${skill[0].threshold} mm/h` : `total ≥ ${skill[0].threshold} mm`}, last ${span(3600 * skill[0].period_hours)}`),
    html("table", {},
      cells("th", ["Lead", "CSI", "Persistence", "POD", "FAR", "Forecasts"]),
      skill.map((own) => cells("td", [`${own.lead_minutes} min`, ...[own.csi, own.persistence_csi, own.pod, own.far].map(score), String(own.forecasts)]))),
  ]);
  fill("skill", tables.length ? tables : remark("Scores appear once the first forecasts can be checked."));
}

async function showMessages() {
  const items = (await get("api/alerts", { limit: MOST_MESSAGES })).map((message) =>
    html("li", {}, row(
      html("a", { href: `alerts/${encodeURIComponent(message.identifier)}.xml`, title: message.description }, message.headline),
      html("small", {}, dayAndClock(message.sent)))));
  fill("messages", items.length ? items : html("li", {}, remark("None so far.")));
}

async function showPlace() {
  const { grid, cell, label } = picked;
  if (!cell) return;
  const place = await get(`${forecastPath(grid)}/place`, cell);
  if (cell !== picked.cell) return;
  byId("place-name").textContent = label ? `${label} · ${place.name}` : place.name;
  fill("place", placeView(place, chartWidth()));
}

async function showGrid(feeds) {
  byId("map-card").hidden = byId("place-card").hidden = !feeds.length;
  if (!feeds.length) return;
  if (!feeds.some((feed) => feed.name === picked.grid)) Object.assign(picked, { grid: feeds[0].name, cell: null });
  byId("grids").hidden = feeds.length < 2;
  fill("grids", feeds.map((feed) => html("option", { value: feed.name }, feed.name)));
  const forecast = await get(forecastPath(picked.grid));
  byId("map-card").classList.toggle("is-stale", forecast.is_stale);
  await showMap(forecast, status, (cell, label) => {
    Object.assign(picked, { cell, label });
    showPlace().catch(lose);
  });
  await showPlace();
}

async function stationViews({ name }) {
  const { stations, notes } = await get(forecastPath(name));
  const isMany = stations.length > MOST_CHARTS;
  const own = stations.includes(picked.stations[name]) ? picked.stations[name] : stations[0];
  const places = await Promise.all((isMany ? [own] : stations).map((station) => get(`${forecastPath(name)}/place`, { station })));
  const onchange = (event) => {
    picked.stations[name] = event.target.value;
    refresh(true);
  };
  const title = (place) => isMany
    ? html("select", { "aria-label": "Station", onchange }, stations.map((station) => html("option", { value: station, ...(station === own && { selected: "" }) }, station)))
    : html("h3", {}, place.name);
  return [...places.flatMap((place) => [title(place), ...placeView(place, chartWidth())]), ...notes.map((note) => html("small", {}, `${note} `))];
}

function lose() {
  shown = null;
  if (!status) return fill("banners", html("p", { class: "banner unknown" }, "No contact with the server."));
  status.rules = status.rules.map((rule) => ({ ...rule, probability: null, state: rule.state === "alert" ? "alert" : "unknown" }));
  showHead(true);
  showRules();
  byId("map-card").classList.add("is-stale");
  for (const id of ["place", "stations", "sources"]) fill(id, remark("Not known without the server."));
}

async function refresh(isForced = false) {
  try {
    status = await get("api/status");
    zone.name = status.timezone;
    showHead(false);
    showRules();
    showData();
    showSkill();
    const feeds = status.feeds.filter((feed) => feed.issued);
    const news = JSON.stringify([feeds.map((feed) => [feed.issued, feed.is_stale]), status.rules.map((rule) => rule.state), chartWidth()]);
    if (isForced || news !== shown) {
      const stations = feeds.filter((feed) => feed.kind === "station");
      await showGrid(feeds.filter((feed) => feed.kind === "grid"));
      byId("stations-card").hidden = !stations.length;
      fill("stations", (await Promise.all(stations.map(stationViews))).flat());
      shown = news;
    }
    await showMessages();
  } catch (error) {
    console.warn(error);
    lose();
  }
}

byId("grids").onchange = (event) => {
  Object.assign(picked, { grid: event.target.value, cell: null });
  fill("place", remark("Click the map for the rain at that place."));
  refresh(true);
};
document.onvisibilitychange = () => document.hidden || refresh();
for (;;) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, !status?.feeds.some((feed) => feed.issued) ? 1000 : POLL_MS));
}
