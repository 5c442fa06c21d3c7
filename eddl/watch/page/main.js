import { lines, timeline, tree } from "./charts.js";
import { html, percent } from "./dom.js";
import { events, figures, holdings, runs, samples } from "./panels.js";

const POLL_MS = 700;
const STATUSES = { waiting: "waiting for the run", silent: "no word for a while: killed, or very slow" };

const byId = (id) => document.getElementById(id);
const [form, slider] = [byId("demo"), document.querySelector("#timeline input")];
let [state, received, asked] = [null, "", 0];
let chosen = new URLSearchParams(location.search).get("run") ?? "";
const inPercent = (share) => `${+percent(share, 2).slice(0, -1)}%`;

function panel(id, draw, wanted = true) {
  const body = byId(id).querySelector("div");
  byId(id).hidden = !wanted;
  body.replaceChildren(...(wanted && state.series ? draw(body.clientWidth) : []));
}

function complain(message) {
  byId("problem").hidden = !message;
  byId("problem").textContent = message ?? "";
}

function renderSeveral() {
  byId("several").hidden = !state.runs;
  if (!state.runs) return;
  const body = (id) => byId(id).querySelector("div");
  const chart = (id, pick, options) => {
    const curves = state.runs.map((run) => [run.title, run.series ? pick(run) : []]);
    body(id).replaceChildren(...lines(new Map(curves), { width: body(id).clientWidth, end: 0, named: false, ...options }));
  };
  const hadFocus = document.activeElement.classList.contains("run");
  body("runs").replaceChildren(...runs(state));
  if (hadFocus) document.querySelector(".run[aria-pressed=true]").focus({ preventScroll: true });
  const format = state.runs.some((run) => run.is_regression) ? undefined : inPercent;
  chart("scores", (run) => (run.is_regression ? run.series.r2 : run.series.accuracy), { zero: false, format });
  chart("losses", (run) => run.series.loss);
}

// Another page may have changed the choice. A delay that is being typed stays.
function followDemo() {
  form.hidden = !state.demo;
  if (!state.demo) return;
  form.case.value = state.demo.case;
  if (!form.delay.dataset.edited) form.delay.value = state.demo.delay_ms;
}

function render() {
  renderSeveral();
  followDemo();
  const series = state.series ?? {};
  const end = Math.max(state.seconds, series.tau?.at(-1)?.[0] ?? 0);
  const chart = (id, curves, options, wanted) =>
    panel(id, (width) => lines(new Map(Object.entries(curves)), { width, end, ...options }), wanted);
  document.title = `${state.title} · EDDL`;
  byId("title").textContent = state.title;
  byId("status").textContent = STATUSES[state.status] ?? state.status;
  byId("status").className = state.status;
  byId("about").textContent = state.about ?? "";
  byId("labels").replaceChildren(...(state.labels ?? []).map((label) => html("span", {}, label)));
  byId("figures").replaceChildren(...(state.series ? figures(state) : []));
  const adapts = Boolean(state.demo || series.step_seconds?.length);
  chart("accuracy", { accuracy: series.accuracy }, { format: inPercent, zero: false }, !state.is_regression);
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
    // The predictions wait for the data to be read, so the first answer goes without.
    const samples = Number(Boolean(state) && (state.title === chosen || !state.runs?.some((run) => run.title === chosen)));
    response = await fetch(`state?${new URLSearchParams({ until: slider.value, run: chosen, samples })}`);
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

// Only the control that was changed is sent. The button sends none, which starts the run again.
async function choose(event) {
  event.preventDefault();
  if (!form.reportValidity()) return;
  const change = { case: { case: form.case.value }, delay: { delay_ms: form.delay.valueAsNumber } }[event.target.name];
  const body = JSON.stringify(change ?? {});
  await fetch("demo", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  delete form.delay.dataset.edited;
  await refresh();
}

// The list is drawn anew as runs go on, which would lose a click between its press and release.
for (const kind of ["pointerdown", "click"]) {
  byId("runs").addEventListener(kind, (event) => {
    chosen = event.target.closest(".run")?.value ?? chosen;
    history.replaceState(null, "", `?${new URLSearchParams({ run: chosen })}`);
    refresh();
  });
}
form.delay.addEventListener("input", () => (form.delay.dataset.edited = "yes"));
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
