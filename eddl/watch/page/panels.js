import { colour, html, legend, note, number, percent } from "./dom.js";

const MOST_CLASSES_NAMED = 10;
const MOST_NODES = 64;
const MOST_ITEMS = 4; // of a list in an event

function score(run) {
  const name = run.is_regression ? "r2" : "accuracy";
  const value = run[name] ?? run.series[name].at(-1)?.[1];
  return value === undefined ? "–" : run.is_regression ? value.toFixed(3) : percent(value, 2);
}

export function runs(state) {
  const rows = state.runs.map((run, index) =>
    html(
      "button",
      { class: "run", value: run.title, "aria-pressed": run.title === state.title },
      html("span", {}, html("i", { style: { background: colour(index) } }), run.title),
      html("span", { class: "faint" }, [run.label, ...(run.labels ?? [])].filter(Boolean).join(", ")),
      html("span", {}, run.series ? `${score(run)} in ${number(run.seconds)} s, ${run.status}` : run.status),
    ),
  );
  return state.hidden_runs ? [...rows, note(`${number(state.hidden_runs)} older runs are not shown.`)] : rows;
}

export function figures(state) {
  const shown = {
    [state.is_regression ? "R²" : "Accuracy"]: score(state),
    Time: `${number(state.seconds)} s`,
    Epochs: state.epochs.toFixed(1),
    "Leader's traffic": `${number(state.leader_bytes / 1e6)} MB`,
  };
  return Object.entries(shown).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
}

export function holdings(state) {
  const everything = state.classes ?? { entries: state.train_rows };
  const nodes = state.holdings?.map(({ rank, classes }) => [`Rank ${rank}`, classes]) ?? [["Each one", everything]];
  const names = [...new Set(nodes.flatMap(([, classes]) => Object.keys(classes)))];
  names.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const total = (classes) => Object.values(classes).reduce((a, b) => a + b, 0);
  const most = Math.max(...nodes.map(([, classes]) => total(classes)));
  const rows = nodes.slice(0, MOST_NODES).map(([title, classes]) => {
    const parts = Object.entries(classes).map(([name, count]) =>
      html("span", {
        title: `${name}: ${number(count)}`,
        style: { width: percent(count / most, 3), background: colour(names.indexOf(name)) },
      }),
    );
    const count = html("span", {}, number(total(classes)));
    return html("div", { class: "holding" }, title, html("div", { class: "bar" }, parts), count);
  });
  const many = names.length > MOST_CLASSES_NAMED;
  if (nodes.length > MOST_NODES) rows.push(note(`${number(nodes.length - MOST_NODES)} more nodes are not shown.`));
  return [many ? note(`${names.length} classes. Point at a bar for its name.`) : legend(names), ...rows];
}

function briefly(value) {
  if (typeof value === "number") return Number.isInteger(value) && value < 1e4 ? `${value}` : number(value);
  if (value === null || typeof value !== "object") return `${value}`;
  const items = Array.isArray(value) ? value.map(briefly) : Object.entries(value).map(([key, each]) => `${key} ${briefly(each)}`);
  const more = items.length > MOST_ITEMS ? ` and ${items.length - MOST_ITEMS} more` : "";
  return `[${items.slice(0, MOST_ITEMS).join(", ")}${more}]`;
}

export function events(state) {
  const rows = state.events.toReversed().map(({ at, kind, clock, format_version, ...details }) => {
    const said = Object.entries(details).map(([name, value]) => `${name} ${briefly(value)}`);
    return html("p", {}, `${at.toFixed(1)} s `, html("b", {}, kind), " ", html("span", { class: "faint" }, said.join(", ")));
  });
  const earlier = Object.entries(state.earlier_events).map(([kind, count]) => `${number(count)} ${kind}`);
  return earlier.length ? [...rows, note(`Earlier events that are not shown: ${earlier.join(", ")}.`)] : rows;
}

function picture({ shape: [channels, height, width], pixels }) {
  const [canvas, bytes] = [html("canvas", { width, height }), atob(pixels)];
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (const channel of [0, 1, 2]) {
      image.data[4 * pixel + channel] = bytes.charCodeAt((channels < 3 ? 0 : channel) * width * height + pixel);
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export function samples(state) {
  if (!state.samples) return [note(state.no_samples ?? "Nothing yet.")];
  return state.samples.map((sample) => {
    const right = sample.predicted === sample.truth;
    const verdict = right ? `✓ Predicted “${sample.predicted}”` : `✗ Predicted “${sample.predicted}”, but it is “${sample.truth}”`;
    const sure = sample.probability === null ? [] : html("small", {}, ` with probability ${percent(sample.probability, 0)}`);
    const caption = state.is_regression
      ? html("figcaption", {}, `Predicted ${sample.predicted} for ${sample.truth}`)
      : html("figcaption", { class: right ? "right" : "wrong" }, verdict, sure);
    if (sample.pixels) return html("figure", {}, picture(sample), caption);
    const names = [...sample.features, ...(sample.more ? [`and ${sample.more} more`] : [])];
    return html("figure", {}, caption, html("ul", { class: "faint" }, names.map((name) => html("li", {}, name))));
  });
}
