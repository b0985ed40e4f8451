// Building blocks. Strings only ever become text nodes or attribute values, so users' text stays text.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

export const empty = (message) => html("p", { class: "empty" }, message);

const shown = new Map();

/** Redraw a panel only when its data has changed, so that selection, focus and tooltips survive the polling. */
export function show(id, data, draw) {
  const key = JSON.stringify(data);
  const aimedAt = byId(id).matches(".chips:hover, :active"); // a click must land on what was under the pointer
  if (shown.get(id) === key || aimedAt) return;
  shown.set(id, key);
  byId(id).replaceChildren(...[draw(data)].flat());
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (value) => (value < 100_000 ? Math.round(value).toLocaleString("en") : compact.format(value));

export const percent = (share) => `${Math.round(100 * share)}%`;

export const timeOfDay = (ts) => new Date(1000 * ts).toLocaleTimeString("en-GB");

export function duration(seconds) {
  if (seconds < 1) return `${+(1000 * seconds).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size);
  return `${+(seconds / size).toFixed(unit === "s" && seconds < 10 ? 1 : 0)} ${unit}`;
}

export const ago = (seconds) => (seconds < 10 ? "just now" : `${duration(seconds)} ago`);
