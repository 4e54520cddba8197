// Reads the data that page_data.cpp writes.

/**
 * @typedef {{name: string, label: string, title: string, unit: string, step: number, values: Float64Array}} Metric
 * @typedef {{name: string, tid: string, pid: string, process: string, rowCount: number, firstRow: number}} Thread
 * @typedef {{name: string, library: string, file: string, line: number, color: string, category: number,
 *   isSubject?: boolean}} Func
 * @typedef {{name: string, detail: string, color: string, activity: string}} Category
 * @typedef {{path: string, error?: string, isNewer?: boolean, excerpts?: {first: number, lines: string[]}[]}} Source
 */

/**
 * These are as `gyre report --json` has them.
 * @typedef {{stack: string[], ms: number}} LockStack
 * @typedef {{name: string, ms: number, waiters: LockStack[], holders: LockStack[]}} Lock
 * @typedef {Record<string, number>} SpanParts
 * @typedef {{thread: string, tid: string, start_ms: number, ms: number, parts: SpanParts}} SlowSpan
 * @typedef {{name: string, count: number, unfinished: number, total_ms?: number, median_ms?: number, p99_ms?: number,
 *   max_ms?: number, parts?: SpanParts, slowest?: SlowSpan[]}} Marker
 * @typedef {{pid: string, parent: string | null, name: string, command: string[], title: string | null, cpu_ms: number,
 *   wall_ms: number, exit: number | null, signal: string | null}} Process
 * @typedef {{name: string, processes: number, cpu_ms: number, wall_ms: number}} Program
 */

/**
 * @typedef {object} Header the line of JSON. Times are in milliseconds.
 * @property {string} title
 * @property {number} epoch
 * @property {number} duration
 * @property {number} interval
 * @property {boolean} hasTimeline
 * @property {number} tickNs
 * @property {number} firstTick the others are counted from it
 * @property {number} tickCount
 * @property {string} firstMetric
 * @property {boolean} isInverted
 * @property {Metric[]} metrics
 * @property {Thread[]} threads
 * @property {Func[]} functions
 * @property {Category[]} categories
 * @property {number} frameCount
 * @property {number} nodeCount
 * @property {Source[]} [sources]
 * @property {Lock[]} locks
 * @property {number} lockCount
 * @property {string[]} deadlockLines
 * @property {Marker[]} markers
 * @property {number} markerCount
 * @property {Process[]} processes
 * @property {number} processCount
 * @property {Program[]} programs
 * @property {boolean} countsLosses
 * @property {string[]} losses
 * @property {string[]} notes
 */

/**
 * @typedef {object} Columns
 * @property {{func: Int32Array, line: Int32Array, category: Int32Array}} frames
 * @property {{frame: Int32Array, folded: Int32Array, parent: Int32Array, end: Int32Array}} nodes stacks, in
 *   depth-first order. Node 0 is the root, and a node's callees are those after it and before its `end`.
 * @property {{tick: Int32Array, node: Int32Array}} rows by thread and then by tick. Each metric has a value for each.
 * @typedef {Header & Columns} Profile
 */

/** What a thread can be doing, in the order in which a chart stacks them. */
export const ACTIVITIES = ["running", "kernel", "lock", "waiting", "idle"];

class ColumnReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.position = 0;
  }

  /**
   * @template {Int32Array | Float64Array} Column
   * @param {Column} column to fill
   * @param {number} step
   */
  values(column, step = 1) {
    const bytes = this.bytes;
    let position = this.position;
    for (let i = 0; i < column.length; i++) {
      let byte = bytes[position++];
      const isNegative = byte & 1;
      let size = (byte & 127) >> 1;
      for (let factor = 64; byte > 127; factor *= 128) {
        byte = bytes[position++];
        size += (byte & 127) * factor;
      }
      column[i] = step * (isNegative ? -1 - size : size);
    }
    this.position = position;
    return column;
  }

  /** @param {number} count */
  differences(count) {
    const column = this.values(new Int32Array(count));
    for (let i = 1; i < count; i++) column[i] += column[i - 1];
    return column;
  }
}

/** @param {Int32Array} depths of nodes in depth-first order */
function linksFrom(depths) {
  const parent = new Int32Array(depths.length);
  const end = new Int32Array(depths.length).fill(depths.length);
  for (let node = 1; node < depths.length; node++) {
    let open = node - 1;
    for (; depths[open] >= depths[node]; open = parent[open]) end[open] = node;
    parent[node] = open;
  }
  return { parent, end };
}

/**
 * Spells out the characters that would hide, break or reorder text, as the text report does.
 * @param {string} json in ASCII
 */
function withVisibleControls(json) {
  return json.replace(/\\(?:u(?:00[0189].|061C|200[EF]|202[89A-E]|206[6-9])|[\\bfnr])/gi, (escape) => {
    if (escape === "\\\\") return escape;
    const code = JSON.parse(`"${escape}"`).charCodeAt(0);
    return code < 256 ? `\\\\x${code.toString(16).padStart(2, "0")}` : `\\\\u${code.toString(16).padStart(4, "0")}`;
  });
}

/** @param {string} base64 of gzip */
async function unpack(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Response(packed).body?.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * @param {string} base64
 * @returns {Promise<Profile>}
 */
export async function readProfile(base64) {
  const bytes = await unpack(base64);
  const lineEnd = bytes.indexOf("\n".charCodeAt(0));
  /** @type {Header} */
  const header = JSON.parse(withVisibleControls(new TextDecoder().decode(bytes.subarray(0, lineEnd))));
  let rowCount = 0;
  for (const thread of header.threads) {
    thread.firstRow = rowCount;
    rowCount += thread.rowCount;
  }

  const reader = new ColumnReader(bytes.subarray(lineEnd + 1));
  const frames = {
    func: reader.differences(header.frameCount),
    line: reader.values(new Int32Array(header.frameCount)),
    category: reader.values(new Int32Array(header.frameCount)),
  };
  const nodes = {
    ...linksFrom(reader.differences(header.nodeCount)),
    frame: reader.values(new Int32Array(header.nodeCount)),
    folded: reader.differences(header.nodeCount),
  };
  const rows = { tick: reader.differences(rowCount), node: reader.differences(rowCount) };
  for (const metric of header.metrics) metric.values = reader.values(new Float64Array(rowCount), metric.step);
  return { ...header, frames, nodes, rows };
}

/**
 * @param {Profile} profile
 * @param {string} name
 */
export function metricNamed(profile, name) {
  return profile.metrics.find((metric) => metric.name === name);
}

/**
 * @param {Profile} profile
 * @param {number} node
 */
export function functionAt(profile, node) {
  return profile.frames.func[profile.nodes.frame[node]];
}

/**
 * What the thread was doing, if this was its stack.
 * @param {Profile} profile
 * @param {number} node
 */
export function activityAt(profile, node) {
  /** @param {number} at */
  const ofFrame = (at) => profile.categories[profile.frames.category[profile.nodes.frame[at]]].activity;
  const caller = profile.nodes.parent[node];
  // Only what a thread waits for is marked as idle, and that is the caller of the wait's leaf.
  const isWait = ofFrame(node) === "waiting" || ofFrame(node) === "lock";
  return isWait && caller !== 0 && ofFrame(caller) === "idle" ? "idle" : ofFrame(node);
}

/**
 * @param {Profile} profile
 * @param {number} tick
 */
export function millisecondsAt(profile, tick) {
  return ((profile.firstTick + tick) * profile.tickNs) / 1e6;
}

/**
 * @param {Profile} profile
 * @param {number} milliseconds
 * @returns {number} with a fraction, and within the recording
 */
export function tickAt(profile, milliseconds) {
  return Math.min(Math.max(Math.round(milliseconds * 1e6) / profile.tickNs - profile.firstTick, 0), profile.tickCount);
}
