import { colour, html, legend, note, number, percent } from "./dom.js";

const MOST_CLASSES_NAMED = 10;

export function figures(state) {
  const accuracy = state.accuracy ?? state.series.accuracy?.at(-1)?.[1];
  const r2 = state.r2 ?? state.series.r2?.at(-1)?.[1];
  const shown = {
    ...(state.is_regression
      ? { "R²": r2?.toFixed(3) ?? "–" }
      : { Accuracy: accuracy === undefined ? "–" : percent(accuracy, 2) }),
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
  const rows = nodes.map(([title, classes]) => {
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
  return [...rows, many ? note(`${names.length} classes. Point at a bar for its name.`) : legend(names)];
}

export function events(state) {
  const text = (value) => (typeof value === "number" ? number(value) : JSON.stringify(value).replaceAll('"', ""));
  return state.events.toReversed().map(({ at, kind, clock, format_version, ...details }) => {
    const said = Object.entries(details).map(([name, value]) => `${name} ${text(value)}`);
    return html("p", {}, `${at.toFixed(1)} s `, html("b", {}, kind), " ", html("span", { class: "faint" }, said.join(", ")));
  });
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
    const verdict = `${right ? "✓" : "✗"} ${sample.predicted} ${percent(sample.probability, 0)}`;
    const caption = state.is_regression
      ? html("figcaption", {}, `${sample.predicted} for ${sample.truth}`)
      : html("figcaption", { class: right ? "right" : "wrong" }, right ? verdict : `${verdict}, not ${sample.truth}`);
    if (sample.pixels) return html("figure", {}, picture(sample), caption);
    const names = [...sample.features, ...(sample.more ? [`and ${sample.more} more`] : [])];
    return html("figure", {}, caption, html("ul", { class: "faint" }, names.map((name) => html("li", {}, name))));
  });
}
