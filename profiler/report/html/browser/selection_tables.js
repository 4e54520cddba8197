// The tables that follow the range, the threads and the search: functions, lines and waits.
import { matcherOf } from "../../output/flame_graph.js";
import { make, makeButton } from "./elements.js";
import { baseName, formatTime, formatValue } from "./format.js";
import { activityAt, functionAt, metricNamed } from "./profile.js";
import { makeTable, nameCell, shareCell, tableHeading } from "./table.js";
import { rowAt, weighPlaces } from "./weights.js";

/** @typedef {{func: number, line: number, self: number, total: number}} Place */

/**
 * @param {import("./weights.js").Page} page
 * @param {string[]} texts
 */
function passesSearch({ view }, ...texts) {
  return view.search === "" || texts.some(matcherOf(view.search));
}

/**
 * @param {import("./weights.js").Page} page
 * @returns {Place[]} the most self first
 */
export function weighFunctions(page) {
  const { functions, frames } = page.profile;
  const { self, total } = weighPlaces(page.profile, page.weights, frames.func, functions.length);
  return [...functions.keys()]
    .filter((func) => total[func] > 0 && !functions[func].isSubject && passesSearch(page, functions[func].name))
    .map((func) => ({ func, line: 0, self: self[func], total: total[func] }))
    .sort((a, b) => b.self - a.self || b.total - a.total);
}

/**
 * @param {import("./weights.js").Page} page
 * @param {"self" | "total"} field
 * @param {import("./elements.js").Content} title
 * @returns {import("./table.js").Column<Place>[]}
 */
function figureColumns({ view, weights }, field, title) {
  return [
    { title, kind: "number", cell: (place) => formatValue(place[field], view.metric.unit) },
    { title: "%", kind: "share", cell: (place) => shareCell(place[field], weights.total[0]) },
  ];
}

/**
 * @param {import("./weights.js").Page} page
 * @returns {import("./table.js").Column<Place>}
 */
function functionColumn(page) {
  return {
    title: "Function",
    kind: "wide",
    cell: ({ func, line }) => nameCell(page.profile.functions[func].name, () => page.openSource(func, line)),
  };
}

/** @param {import("./weights.js").Page} page */
export function functionsTable(page) {
  const { functions } = page.profile;
  const { order } = page.view;
  /** @type {(field: "self" | "total", title: string) => HTMLElement} */
  const sorter = (field, title) =>
    makeButton(`link sorter ${field}`, () => page.update({ order: field }), field === order ? `${title} ▾` : title);
  return [
    makeTable(
      weighFunctions(page).sort((a, b) => b[order] - a[order]),
      [
        ...figureColumns(page, "self", sorter("self", "Self")),
        ...figureColumns(page, "total", sorter("total", "Total")),
        functionColumn(page),
        { title: "In", kind: "text", cell: ({ func }) => functions[func].library || baseName(functions[func].file) },
      ],
    ),
  ];
}

/** @param {import("./weights.js").Page} page */
export function linesTable(page) {
  const { functions, frames, frameCount } = page.profile;
  const { self } = weighPlaces(
    page.profile,
    page.weights,
    frames.func.map((_, frame) => frame),
    frameCount,
  );
  /** @type {Map<string, Place>} */
  const places = new Map();
  self.forEach((value, frame) => {
    const [func, line] = [frames.func[frame], frames.line[frame]];
    const { name, file } = functions[func];
    if (value === 0 || line === 0 || file === "" || !passesSearch(page, name, file)) return;
    const before = places.get(`${func}:${line}`)?.self ?? 0;
    places.set(`${func}:${line}`, { func, line, self: before + value, total: 0 });
  });
  return [
    makeTable(
      [...places.values()].sort((a, b) => b.self - a.self),
      [
        ...figureColumns(page, "self", "Self"),
        { title: "Line", kind: "text", cell: ({ func, line }) => `${baseName(functions[func].file)}:${line}` },
        functionColumn(page),
      ],
    ),
  ];
}

/**
 * Threads of one name that waited in one place, for one thing.
 * @typedef {{thread: string, kind: string, caller: number, line: number, call: string, subject: string,
 *   isIdle: boolean, time: number}} Wait
 */

/**
 * @param {import("./profile.js").Profile} profile
 * @param {string} thread
 * @param {number} node
 * @returns {Wait}
 */
function waitAt(profile, thread, node) {
  const { frames, nodes, functions } = profile;
  const { name, detail } = profile.categories[frames.category[nodes.frame[node]]];
  const outer = nodes.parent[node] === 0 ? null : functions[functionAt(profile, nodes.parent[node])];
  return {
    thread,
    kind: detail || name,
    caller: functionAt(profile, nodes.folded[node]),
    line: frames.line[nodes.frame[nodes.folded[node]]],
    call: functions[functionAt(profile, node)].name,
    subject: outer?.isSubject ? outer.name : "",
    isIdle: activityAt(profile, node) === "idle",
    time: 0,
  };
}

/**
 * @param {import("./weights.js").Page} page
 * @returns {Wait[]} the longest first
 */
function weighWaits({ profile, view }) {
  const wall = metricNamed(profile, "wall")?.values ?? [];
  const isWait = profile.categories.map(({ activity }) => activity !== "running" && activity !== "kernel");
  /** @type {Map<string, Wait>} */
  const waits = new Map();
  for (const thread of view.threads ?? profile.threads.keys()) {
    /** @type {Map<number, number>} */
    const ofNode = new Map();
    for (
      let row = rowAt(profile, thread, view.range.from), end = rowAt(profile, thread, view.range.to);
      row < end;
      row++
    ) {
      const node = profile.rows.node[row];
      if (isWait[profile.frames.category[profile.nodes.frame[node]]])
        ofNode.set(node, (ofNode.get(node) ?? 0) + wall[row]);
    }
    for (const [node, nanoseconds] of ofNode) {
      const wait = waitAt(profile, profile.threads[thread].name, node);
      const key = JSON.stringify({ ...wait, line: 0 });
      if (!waits.has(key)) waits.set(key, wait);
      /** @type {Wait} */ (waits.get(key)).time += nanoseconds / 1e6;
    }
  }
  return [...waits.values()].sort((a, b) => b.time - a.time);
}

/** @param {import("./weights.js").Page} page */
export function waitsTables(page) {
  const { functions } = page.profile;
  const waits = weighWaits(page).filter((wait) =>
    passesSearch(page, functions[wait.caller].name, wait.call, wait.subject),
  );
  /** @param {Wait[]} some */
  const tableOf = (some) =>
    makeTable(some, [
      { title: "Time", kind: "number", cell: (wait) => formatTime(wait.time) },
      { title: "Kind", kind: "text", cell: (wait) => wait.kind },
      { title: "Thread", kind: "text", cell: (wait) => wait.thread },
      {
        title: "Called from",
        kind: "wide",
        cell: ({ caller, line }) => nameCell(functions[caller].name, () => page.openSource(caller, line)),
      },
      { title: "In", kind: "text", cell: (wait) => make("span", "code", wait.call) },
      { title: "For", kind: "wide", cell: (wait) => wait.subject },
    ]);
  const idle = waits.filter((wait) => wait.isIdle);
  const busyTable = tableOf(waits.filter((wait) => !wait.isIdle));
  return idle.length === 0 ? [busyTable] : [busyTable, tableHeading("Idle: waits for work"), tableOf(idle)];
}
