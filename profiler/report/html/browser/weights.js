// Adds up the part of a profile that the reader has picked.

/** @typedef {import("./profile.js").Profile} Profile */

/**
 * @typedef {{from: number, to: number}} TickRange up to but not including `to`
 *
 * @typedef {object} View what the reader has picked
 * @property {import("./profile.js").Metric} metric
 * @property {TickRange} range
 * @property {Set<number> | null} threads null for all
 * @property {boolean} isOwn
 * @property {boolean} isInverted
 * @property {string} search
 * @property {"self" | "total"} order of the table of functions
 * @property {number | null} func whose source is open; null for the hottest
 * @property {number} line of that source to scroll to; 0 for the function's hottest
 *
 * @typedef {object} Weights
 * @property {Float64Array} self of each node
 * @property {Float64Array} total of each node; that of the root is the whole
 * @property {Float64Array} ofThread within the range, whether the thread is picked or not
 *
 * @typedef {object} Page what its parts share
 * @property {Profile} profile
 * @property {View} view
 * @property {Weights} weights of the view
 * @property {(change: Partial<View>) => void} update
 * @property {(func: number, line?: number) => void} openSource
 */

/**
 * @param {Profile} profile
 * @param {number} thread
 * @param {number} tick
 * @returns {number} the thread's first row at or after the tick
 */
export function rowAt(profile, thread, tick) {
  let low = profile.threads[thread].firstRow;
  for (let high = low + profile.threads[thread].rowCount; low < high;) {
    const middle = (low + high) >>> 1;
    if (profile.rows.tick[middle] < tick) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * @param {Profile} profile
 * @param {Pick<View, "metric" | "range" | "threads" | "isOwn">} view
 * @returns {Weights}
 */
export function weigh(profile, { metric: { values }, range, threads, isOwn }) {
  const { folded, parent } = profile.nodes;
  const nodeOfRow = profile.rows.node;
  const self = new Float64Array(profile.nodeCount);
  const ofThread = new Float64Array(profile.threads.length);
  for (let thread = 0; thread < ofThread.length; thread++) {
    const isPicked = threads?.has(thread) ?? true;
    for (let row = rowAt(profile, thread, range.from), end = rowAt(profile, thread, range.to); row < end; row++) {
      ofThread[thread] += values[row];
      if (isPicked) self[isOwn ? folded[nodeOfRow[row]] : nodeOfRow[row]] += values[row];
    }
  }
  const total = self.slice();
  for (let node = total.length - 1; node > 0; node--) total[parent[node]] += total[node];
  return { self, total, ofThread };
}

/**
 * Self and total by function, by line, or by any other place. A place that a stack has several times, through
 * recursion, counts once in its total.
 * @param {Profile} profile
 * @param {Weights} weights
 * @param {Int32Array} placeOfFrame negative for a frame that has none
 * @param {number} placeCount
 */
export function weighPlaces(profile, weights, placeOfFrame, placeCount) {
  const { frame, end } = profile.nodes;
  const self = new Float64Array(placeCount);
  const total = new Float64Array(placeCount);
  const countedUntil = new Int32Array(placeCount);
  for (let node = 1; node < frame.length; node = weights.total[node] > 0 ? node + 1 : end[node]) {
    const place = placeOfFrame[frame[node]];
    if (place < 0) continue;
    self[place] += weights.self[node];
    if (node < countedUntil[place]) continue;
    total[place] += weights.total[node];
    countedUntil[place] = end[node];
  }
  return { self, total };
}

/**
 * @param {Profile} profile
 * @param {(name: string) => boolean} matches
 * @returns {Uint8Array} for each node, whether its stack has a function that matches
 */
export function matchingStacks(profile, matches) {
  const { frame, end } = profile.nodes;
  const isMatch = profile.functions.map(({ name }) => matches(name));
  const stacks = new Uint8Array(frame.length);
  for (let node = 1; node < frame.length; node = stacks[node] ? end[node] : node + 1) {
    if (isMatch[profile.frames.func[frame[node]]]) stacks.fill(1, node, end[node]);
  }
  return stacks;
}
