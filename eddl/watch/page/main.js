import { lines, timeline, tree } from "./charts.js";
import { html, percent } from "./dom.js";
import { events, figures, holdings, samples } from "./panels.js";

const POLL_MS = 700;
const STATUSES = { waiting: "waiting for the run", silent: "no word for a while: killed, or very slow" };

const byId = (id) => document.getElementById(id);
const [form, slider] = [byId("demo"), document.querySelector("#timeline input")];
let [state, received, asked] = [null, "", 0];

function panel(id, draw, wanted = true) {
  const body = byId(id).querySelector("div");
  byId(id).hidden = !wanted;
  body.replaceChildren(...(wanted && state.series ? draw(body.clientWidth) : []));
}

function complain(message) {
  byId("problem").hidden = !message;
  byId("problem").textContent = message ?? "";
}

function render() {
  const series = state.series ?? {};
  const end = Math.max(state.seconds, series.tau?.at(-1)?.[0] ?? 0);
  const chart = (id, curves, options, wanted) =>
    panel(id, (width) => lines(curves, { width, end, ...options }), wanted);
  document.title = `${state.title} · EDDL`;
  byId("title").textContent = state.title;
  byId("status").textContent = STATUSES[state.status] ?? state.status;
  byId("status").className = state.status;
  byId("about").textContent = state.about ?? "";
  byId("labels").replaceChildren(...(state.labels ?? []).map((label) => html("span", {}, label)));
  byId("figures").replaceChildren(...(state.series ? figures(state) : []));
  if (state.demo && form.hidden) {
    [form.hidden, form.case.value, form.delay.value] = [false, state.demo.case, state.demo.delay_ms];
  }
  const adapts = Boolean(state.demo || series.step_seconds?.length);
  chart("accuracy", { accuracy: series.accuracy }, { format: (y) => `${+percent(y, 2).slice(0, -1)}%`, zero: false }, !state.is_regression);
  chart("r2", { "R²": series.r2 }, { zero: false }, Boolean(state.is_regression));
  chart("loss", { loss: series.loss });
  chart("buc", { BUC: series.buc });
  chart("tau", { τ: series.tau }, { steps: true }, adapts || Boolean(series.tau?.length));
  chart("estimates", { ρ: series.rho, β: series.beta, δ: series.delta }, { log: true }, adapts);
  chart("costs", { "a local step": series.step_seconds, "an aggregation": series.aggregation_seconds }, {}, adapts);
  panel("timeline", (width) => timeline(state.timeline, width));
  panel("topology", (width) => tree(state.topology, width));
  panel("holdings", () => holdings(state));
  panel("events", () => events(state));
  panel("samples", () => samples(state));
}

async function refresh() {
  const turn = ++asked;
  let response, text;
  try {
    response = await fetch(`state?until=${slider.value}`);
    text = await response.text();
  } catch {
    return complain("eddl watch does not answer. This is the last that it showed.");
  }
  if (turn !== asked) return;
  const answer = JSON.parse(text);
  complain(answer.error);
  if (response.ok && text !== received) {
    [state, received] = [answer, text];
    render();
  }
}

async function choose(event) {
  event.preventDefault();
  const choice = JSON.stringify({ case: form.case.value, delay_ms: form.delay.valueAsNumber });
  if (!form.reportValidity()) return;
  await fetch("demo", { method: "POST", headers: { "Content-Type": "application/json" }, body: choice });
  await refresh();
}

form.addEventListener("change", choose);
form.addEventListener("submit", choose);
// Enter in the field commits it, which is a change. It must not also start the run again.
form.delay.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  form.delay.blur();
});
slider.addEventListener("input", refresh);
addEventListener("resize", () => state && render());

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}
poll();
