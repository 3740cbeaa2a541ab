// Building blocks of every view. Strings become text nodes, never markup.

const SVG_TAGS = new Set(["svg", "g", "line", "polyline", "circle", "text"]);

/** An element, as in h("p.muted", { id: "note" }, "text"). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

/** Replaces the children. A control with an id keeps the keyboard's focus. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.id;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  if (focused) document.getElementById(focused)?.focus();
  return element;
}

export const card = (title, ...children) => h("section.card", h("h2", title), children);
export const muted = (...text) => h("p.muted", text);
export const heading = (title, text, ...beside) =>
  h("div.line", h("div", h("h1", title), muted(text)), beside);
export const rows = (entries, ifNone) => (entries.length ? h("ol.rows", entries) : muted(ifNone));
export const link = (view, params) => `#${view}?${new URLSearchParams(params)}`;

export const count = (number) => number.toLocaleString("en");
export const fixed = (number, places = 3) => number?.toFixed(places) ?? "–";
export const percent = (share) => `${Math.round(100 * share)}%`;

export function ago(seconds) {
  const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, s]) => seconds >= s) ?? [];
  return unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / size), unit) : "just now";
}

/** A form whose fields become the view's address, so that every state can be linked to. */
export function addressForm(view, params, action, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = link(view, [...new FormData(event.target)].filter(([, value]) => value));
  };
  const form = h("form.line", { onsubmit }, fields, h("button.primary", { id: "go" }, action));
  for (const field of form.elements) if (params.has(field.name)) field.value = params.get(field.name);
  return form;
}

export const field = (label, name, attributes) =>
  h("label", label, h("input", { name, id: name, autocomplete: "off", ...attributes }));
