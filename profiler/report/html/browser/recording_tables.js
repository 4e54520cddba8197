// The tables that gyre has added up for the whole recording: locks, spans, processes and losses.
import { make, makeButton } from "./elements.js";
import { formatTime } from "./format.js";
import { metricNamed, tickAt } from "./profile.js";
import { makeTable, nameCell, shareCell, tableHeading } from "./table.js";

const CALLERS_SHOWN = 4;

/** @param {import("./weights.js").Page} page */
function scopeNote({ profile, view }) {
  const isNarrowed = view.threads !== null || view.range.to - view.range.from < profile.tickCount;
  return isNarrowed ? [make("p", "note", "This is of the whole recording, whatever is picked in the timeline.")] : [];
}

/**
 * @param {import("./weights.js").Page} page
 * @param {(thread: import("./profile.js").Thread) => boolean} passes
 */
function threadsWhere({ profile }, passes) {
  const threads = [...profile.threads.keys()].filter((thread) => passes(profile.threads[thread]));
  return threads.length === 0 ? null : new Set(threads);
}

/**
 * @param {import("./weights.js").Page} page
 * @param {string[]} stack innermost first
 */
function stackCell(page, [name, ...callers]) {
  const func = page.profile.functions.findIndex((candidate) => candidate.name === name);
  const lines = callers.slice(0, CALLERS_SHOWN).map((caller) => make("div", "quiet caller", nameCell(caller, null)));
  return make("div", "", nameCell(name, func < 0 ? null : () => page.openSource(func)), ...lines);
}

/** @param {import("./weights.js").Page} page */
export function locksTables(page) {
  const { locks, lockCount } = page.profile;
  const tables = locks.flatMap((lock) => {
    const stacks = [
      ...lock.holders.map((stack) => ({ role: "held in", ...stack })),
      ...lock.waiters.map((stack) => ({ role: "waited in", ...stack })),
    ];
    return [
      tableHeading(`${formatTime(lock.ms)} of waits for ${lock.name}`),
      makeTable(stacks, [
        { title: "Waited", kind: "number", cell: ({ ms }) => formatTime(ms) },
        { title: "%", kind: "share", cell: ({ ms }) => shareCell(ms, lock.ms) },
        { title: "Role", kind: "text", cell: ({ role }) => role },
        { title: "Stack", kind: "wide", cell: ({ stack }) => stackCell(page, stack) },
      ]),
    ];
  });
  const rest =
    lockCount > locks.length ? [make("p", "note", `These are the first ${locks.length} of ${lockCount} locks.`)] : [];
  return [...scopeNote(page), ...tables, ...rest];
}

/**
 * "lock 75%, running 25%"
 * @param {import("./profile.js").SpanParts} parts
 */
function describeParts(parts) {
  const total = Object.values(parts).reduce((sum, time) => sum + time, 0);
  const large = Object.entries(parts).filter(([, time]) => time >= total / 200);
  return large.map(([name, time]) => `${name} ${((100 * time) / total).toFixed(0)}%`).join(", ") || "no samples";
}

/**
 * @param {import("./weights.js").Page} page
 * @param {import("./profile.js").SlowSpan} span
 */
function pickSpan(page, span) {
  const from = Math.min(Math.floor(tickAt(page.profile, span.start_ms)), page.profile.tickCount - 1);
  const to = Math.max(Math.ceil(tickAt(page.profile, span.start_ms + span.ms)), from + 1);
  const metric = metricNamed(page.profile, "wall") ?? page.view.metric;
  page.update({ range: { from, to }, threads: threadsWhere(page, ({ tid }) => tid === span.tid), metric });
  scrollTo(0, 0);
}

/** @param {import("./weights.js").Page} page */
export function spansTables(page) {
  const { markers, markerCount } = page.profile;
  /** @type {(title: string, field: "total_ms" | "median_ms" | "p99_ms" | "max_ms") => import("./table.js").Column<import("./profile.js").Marker>} */
  const timeColumn = (title, field) => ({
    title,
    kind: "number",
    cell: ({ [field]: time }) => (time === undefined ? "–" : formatTime(time)),
  });
  const byName = makeTable(markers, [
    { title: "Count", kind: "number", cell: ({ count }) => String(count) },
    timeColumn("Total", "total_ms"),
    timeColumn("Median", "median_ms"),
    timeColumn("p99", "p99_ms"),
    timeColumn("Max", "max_ms"),
    {
      title: "Name",
      kind: "text",
      cell: ({ name, unfinished }) => (unfinished > 0 ? `${name} (${unfinished} unfinished)` : name),
    },
    {
      title: "Where the time went",
      kind: "wide",
      cell: ({ parts }) => (parts === undefined ? "" : describeParts(parts)),
    },
  ]);
  const spans = markers.flatMap(({ name, slowest = [] }) => slowest.map((span) => ({ name, ...span })));
  const slowest = makeTable(
    spans.sort((a, b) => b.ms - a.ms),
    [
      { title: "Length", kind: "number", cell: ({ ms }) => formatTime(ms) },
      { title: "Start", kind: "number", cell: ({ start_ms }) => `${start_ms.toFixed(1)} ms` },
      { title: "Span", kind: "text", cell: (span) => makeButton("link", () => pickSpan(page, span), span.name) },
      { title: "Thread", kind: "text", cell: ({ thread }) => thread },
      { title: "Where the time went", kind: "wide", cell: ({ parts }) => describeParts(parts) },
    ],
  );
  return [
    ...scopeNote(page),
    tableHeading("Markers", markers.length, markerCount),
    byName,
    ...(spans.length > 0 ? [tableHeading("Slowest spans: pick one to see what it did"), slowest] : []),
  ];
}

/** @param {import("./weights.js").Page} page */
export function processesTables(page) {
  const { processes, processCount, programs } = page.profile;
  const cpuTime = programs.reduce((sum, program) => sum + program.cpu_ms, 0);
  /** @type {import("./table.js").Column<{cpu_ms: number, wall_ms: number}>[]} */
  const times = [
    { title: "CPU", kind: "number", cell: ({ cpu_ms }) => formatTime(cpu_ms) },
    { title: "%", kind: "share", cell: ({ cpu_ms }) => shareCell(cpu_ms, cpuTime) },
    { title: "Wall", kind: "number", cell: ({ wall_ms }) => formatTime(wall_ms) },
  ];
  /** @param {import("./profile.js").Process} process */
  const commandCell = ({ pid, title, command, name }) => {
    const pick = () => page.update({ threads: threadsWhere(page, (thread) => thread.pid === pid) });
    return makeButton("link code", pick, title || command.join(" ") || name);
  };
  const each = makeTable(processes, [
    ...times,
    { title: "Exit", kind: "number", cell: ({ signal, exit }) => String(signal ?? exit ?? "") },
    { title: "Pid", kind: "number", cell: ({ pid }) => pid },
    { title: "Parent", kind: "number", cell: ({ parent }) => parent ?? "" },
    { title: "Command", kind: "wide", cell: commandCell },
  ]);
  const byProgram = makeTable(programs, [
    ...times,
    { title: "Processes", kind: "number", cell: (program) => String(program.processes) },
    { title: "Program", kind: "wide", cell: ({ name }) => name },
  ]);
  return [
    ...scopeNote(page),
    ...(programs.length < processCount ? [tableHeading("Programs"), byProgram] : []),
    tableHeading("Processes", processes.length, processCount),
    each,
  ];
}

/** @param {import("./weights.js").Page} page */
export function lossesList({ profile: { losses, countsLosses, notes } }) {
  const none = countsLosses ? "Nothing was lost." : "The file does not say what was lost.";
  /** @param {string} line */
  const paragraph = (line) => make("p", "sentence", line);
  return [
    tableHeading("Losses"),
    ...(losses.length > 0 ? losses : [none]).map(paragraph),
    ...(notes.length > 0 ? [tableHeading("Notes"), ...notes.map(paragraph)] : []),
  ];
}
