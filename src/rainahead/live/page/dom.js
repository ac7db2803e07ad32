// Every text goes in as a text node, so a name from a file stays a name.

export const byId = (id) => document.getElementById(id);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Leaves the page alone when nothing has changed, so that focus and selection stay.
export function fill(id, children) {
  const [target, fresh] = [byId(id), html("div", {}, children)];
  if (target.innerHTML !== fresh.innerHTML) target.replaceChildren(...fresh.childNodes);
}

export async function get(path, query = {}) {
  const reply = await fetch(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(20000) });
  if (!reply.ok) throw new Error(`${path} answered ${reply.status}`);
  return reply.json();
}

export const MINUTE = 60000;
export const zone = { name: "UTC" };
export const forecastPath = (name) => `api/forecasts/${encodeURIComponent(name)}`;
export const percent = (share) => `${Math.round(100 * share)}%`;

export function clock(time, more = {}) {
  return new Date(time).toLocaleString("en-GB", { hour: "2-digit", minute: "2-digit", timeZone: zone.name, ...more });
}

export const dayAndClock = (time, more = {}) => clock(time, { day: "numeric", month: "short", ...more });

export function span(seconds) {
  const minutes = Math.max(0, Math.round(seconds / 60));
  if (minutes < 120) return `${minutes} min`;
  return minutes < 2880 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / 1440)} days`;
}

// The smallest of 1, 2, 5, 10, 20 ... that is at least `value`.
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value * 0.999);
}
