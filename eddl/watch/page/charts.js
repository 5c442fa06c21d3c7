import { colour, legend, note, number, svg } from "./dom.js";

const LEFT = 48;
const RIGHT = 14;
const BOTTOM = 20;
const LEAST_SLOT = 5; // pixels for each node at the bottom of a tree
const LEAST_BOX = 20;
const RANKS_NAMED = 8;

function ticks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / step + 1e-9);
  return Array.from({ length: Math.ceil(high / step - 1e-9) - first + 1 }, (_, n) => (first + n) * step);
}

function decades(low, high) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.floor(Math.log10(high)) + 1];
  const step = Math.ceil((last - first) / 4);
  return Array.from({ length: Math.ceil((last - first) / step) + 1 }, (_, n) => 10 ** (first + n * step));
}

function timeAxis(from, to, width, height) {
  const x = (at) => LEFT + ((at - from) / (to - from)) * (width - LEFT - RIGHT);
  const marks = ticks(from, to, Math.max(2, width / 90))
    .filter((at) => at >= from && at <= to)
    .map((at) => svg("text", { x: x(at), y: height - 4, "text-anchor": "middle" }, `${+at.toPrecision(7)} s`));
  return [x, marks];
}

// `curves` maps a name to its points, which are pairs of seconds and a value.
export function lines(curves, { width, end, format = number, log = false, zero = true, steps = false, named = true }) {
  const all = [...curves.values()].map((points) => (points ?? []).filter(([, y]) => !log || y > 0));
  const values = all.flat().map(([, y]) => y);
  if (!values.length) return [note("No readings.")];
  const height = 170;
  const low = values.reduce((a, b) => Math.min(a, b), zero && !log ? 0 : Infinity);
  const high = values.reduce((a, b) => Math.max(a, b));
  const levels = log ? decades(low, high) : ticks(high > low ? low : low - 0.01, high || 1, 4);
  const scale = log ? Math.log : (value) => value;
  const [bottom, top] = [scale(levels[0]), scale(levels.at(-1))];
  const y = (value) => 8 + ((top - scale(value)) / (top - bottom)) * (height - BOTTOM - 8);
  const [x, marks] = timeAxis(0, Math.max(end, ...all.map((points) => points.at(-1)?.[0] ?? 0)) || 1, width, height);
  const grid = levels.map((level) => [
    svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y(level), y2: y(level) }),
    svg("text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, format(level)),
  ]);
  const drawn = all.map((points, index) => {
    if (!points.length) return [];
    const [at, last] = points.at(-1);
    const moves = points.map(([at, value]) => (steps ? `H${x(at)}V${y(value)}` : `L${x(at)},${y(value)}`));
    const d = `M${x(points[0][0])},${y(points[0][1])}${moves.join("")}`;
    return [
      svg("path", { class: "curve", d, stroke: colour(index) }),
      svg("circle", { cx: x(at), cy: y(last), r: 3, fill: colour(index) }, svg("title", {}, format(last))),
    ];
  });
  const chart = svg("svg", { width, height, role: "img", "aria-label": [...curves.keys()] }, grid, marks, drawn);
  return named && all.length > 1 ? [chart, legend([...curves.keys()])] : [chart];
}

export function timeline({ ranks = [], jobs = [], hidden = 0 } = {}, width) {
  if (!jobs.length) return [note("Nothing yet.")];
  const lane = ranks.length > 16 ? 12 : 18;
  const height = ranks.length * lane + BOTTOM;
  const from = Math.min(...jobs.map((job) => job[1]));
  const to = Math.max(from + 1e-6, ...jobs.map((job) => job[2]));
  const [x, marks] = timeAxis(from, to, width, height);
  const names = ranks.map((rank, row) =>
    svg("text", { x: LEFT - 6, y: (row + 0.5) * lane + 3, "text-anchor": "end" }, `${rank}`),
  );
  const bars = jobs.map(([rank, issued, applied, computed, samples]) => {
    const box = (until) => ({
      x: x(issued),
      y: ranks.indexOf(rank) * lane,
      width: Math.max(0.5, x(until) - x(issued) - 0.5),
      height: lane - 3,
    });
    return svg(
      "g",
      { class: "job" },
      svg("title", {}, `Rank ${rank}: ${samples} samples, ${number(computed)} of ${number(applied - issued)} s computing`),
      svg("rect", { ...box(applied), class: "waiting" }),
      svg("rect", { ...box(Math.min(applied, issued + computed)), fill: colour(0) }),
    );
  });
  const chart = svg("svg", { width, height, role: "img", "aria-label": "Each worker's jobs" }, names, marks, bars);
  return hidden ? [chart, note(`${hidden} more workers are not shown.`)] : [chart];
}

const leaves = (node) => node.children.reduce((sum, child) => sum + leaves(child), 0) || 1;
const size = (node) => node.children.reduce((sum, child) => sum + size(child), 1);
const depth = (node) => 1 + node.children.reduce((most, child) => Math.max(most, depth(child)), 0);

// The tree down to so many levels. The workers below, and those who lead nobody, become one box.
function folded(node, levels) {
  const kept = levels ? node.children.filter((child) => child.children.length) : [];
  const count = size(node) - 1 - kept.reduce((sum, child) => sum + size(child), 0);
  const box = count ? [{ count, children: [] }] : [];
  return { rank: node.rank, children: [...kept.map((child) => folded(child, levels - 1)), ...box] };
}

function absentees(away) {
  const states = new Set(away.map(({ state }) => state));
  return [...states].map((state) => {
    const ranks = away.filter((each) => each.state === state).map(({ rank }) => rank);
    const more = ranks.length > RANKS_NAMED ? ` and ${ranks.length - RANKS_NAMED} more` : "";
    const named = ranks.slice(0, RANKS_NAMED).join(", ");
    return note(ranks.length > 1 ? `Ranks ${named}${more} are ${state}.` : `Rank ${named} is ${state}.`);
  });
}

function shape(name, gossip) {
  const [, ...counts] = name.split("-").map(Number);
  const workers = counts.pop();
  if (gossip) return `${number(workers)} peers push to each other. Rank 0 only keeps the record.`;
  if (!workers) return "Rank 0 has no workers.";
  const groups = counts.length ? `, in ${counts.map(number).join(", then ")} groups` : "";
  return `${name}: one leader and ${number(workers)} ${workers > 1 ? "workers" : "worker"}${groups}.`;
}

export function tree({ leader, name, children, away, gossip }, width) {
  const whole = { rank: leader, children };
  let root = whole;
  const fits = () => leaves(root) * (root === whole ? LEAST_SLOT : LEAST_BOX) <= width;
  for (let levels = depth(whole) - 2; levels >= 0 && !fits(); levels--) {
    root = folded(whole, levels);
  }
  const [height, slot, levels] = [170, width / leaves(root), Math.max(1, depth(root) - 1)];
  const [edges, nodes] = [[], []];
  function place(node, left, level) {
    const room = leaves(node) * slot;
    const [x, y] = [left + room / 2, 18 + (level * (height - 36)) / levels];
    for (const child of node.children) {
      const [x2, y2] = place(child, left, level + 1);
      if (!gossip) edges.push(svg("line", { class: "edge", x1: x, y1: y, x2, y2 }));
      left += leaves(child) * slot;
    }
    const fill = colour(level === 0 ? 5 : node.children.length ? 2 : 0);
    const text = node.count ? `+${number(node.count)}` : `${node.rank}`;
    const r = Math.max(2, Math.min(node.count ? 28 : 13, room / 2 - 0.5));
    const mark = node.count
      ? svg("rect", { x: x - r, y: y - 10, width: 2 * r, height: 20, rx: 3, fill })
      : svg("circle", { cx: x, cy: y, r, fill });
    const label = 2 * r >= 6.5 * Math.max(2, text.length) + (node.count ? 0 : 2) ? svg("text", { x, y }, text) : svg("title", {}, text);
    nodes.push(svg("g", { class: "node" }, mark, label));
    return [x, y];
  }
  place(root, 0, 0);
  const chart = svg("svg", { width, height, role: "img", "aria-label": "Who leads whom" }, edges, nodes);
  return [chart, note(shape(name, gossip)), ...absentees(away)];
}
