// Children that are strings become text nodes, so a name from a file is never parsed as markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity));
  return element;
}

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const colour = (index) => `var(--c${index % 10})`;

export const number = (value) =>
  Math.abs(value) >= 1e6 || (value && Math.abs(value) < 1e-4)
    ? value.toExponential(0)
    : value.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;

export const note = (text) => html("p", { class: "faint" }, text);

export const legend = (names) =>
  html(
    "div",
    { class: "legend" },
    names.map((name, index) =>
      html("span", {}, html("i", { style: { background: colour(index) } }), name),
    ),
  );
