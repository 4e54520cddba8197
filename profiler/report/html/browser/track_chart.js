// The chart of one track of the timeline: what its threads were doing at each moment, or what they allocated.
import { matcherOf } from "../../output/flame_graph.js";
import { ACTIVITIES, activityAt, metricNamed } from "./profile.js";
import { matchingStacks, rowAt } from "./weights.js";

const COLUMN_WIDTH = 2;
/** What a chart's columns are stacked from, bottom first. Each has its colour in a CSS variable of its name. */
const LAYERS = ["match", "amount", ...ACTIVITIES];
const LAYER_NAMES = ["Match", "Amount", "Running", "Kernel", "Lock", "Other wait", "Idle"];
const [MATCH_LAYER, AMOUNT_LAYER, FIRST_WAIT_LAYER] = ["match", "amount", "lock"].map((name) => LAYERS.indexOf(name));

/** @type {Record<string, string[]>} */
const ACTIVITIES_OF_METRIC = { cpu: ["running", "kernel"], waits: ["lock", "waiting"] };

export class TrackCharts {
  /** @param {import("./weights.js").Page} page */
  constructor(page) {
    const { profile } = page;
    this.page = page;
    this.layerOfNode = new Uint8Array(profile.nodeCount);
    for (let node = 1; node < profile.nodeCount; node++)
      this.layerOfNode[node] = LAYERS.indexOf(activityAt(profile, node));
    this.usedLayers = new Set(this.layerOfNode.subarray(1));
    /** @type {Uint8Array | null} */
    this.matching = null;
  }

  followSearch() {
    const { profile, view } = this.page;
    this.matching = view.search === "" ? null : matchingStacks(profile, matcherOf(view.search));
  }

  isOfTime() {
    return this.page.view.metric.unit === "nanoseconds";
  }

  /** @returns {[string, string][]} names and colours */
  legend() {
    const layers = this.isOfTime() ? [...this.usedLayers].sort() : [AMOUNT_LAYER];
    if (this.matching !== null) layers.push(MATCH_LAYER);
    return layers.map((layer) => [
      layer === AMOUNT_LAYER ? this.page.view.metric.label : LAYER_NAMES[layer],
      `var(--${LAYERS[layer]})`,
    ]);
  }

  /**
   * @param {number[]} threads
   * @param {import("./weights.js").TickRange} shown
   * @param {number} columns
   * @param {boolean} hasAllTime whether time that the metric does not count is there too
   * @returns {Float64Array[]} for each layer, its amount in each column
   */
  amounts(threads, shown, columns, hasAllTime) {
    const { profile, view } = this.page;
    const { tick, node } = profile.rows;
    const { layerOfNode, matching } = this;
    const counted = view.metric.values;
    const [cpu, wall] = ["cpu", "wall"].map((name) => metricNamed(profile, name)?.values ?? counted);
    const isOfTime = this.isOfTime();
    const columnsInTick = columns / (shown.to - shown.from);
    const layers = LAYERS.map(() => new Float64Array(columns));
    for (const thread of threads) {
      const endRow = profile.threads[thread].firstRow + profile.threads[thread].rowCount;
      for (let row = rowAt(profile, thread, shown.from); row < endRow; row++) {
        let layer = isOfTime ? layerOfNode[node[row]] : AMOUNT_LAYER;
        const amount = counted[row] || (!hasAllTime ? 0 : layer < FIRST_WAIT_LAYER ? cpu[row] : wall[row]);
        if (amount === 0) continue;
        if (counted[row] > 0 && matching?.[view.isOwn ? profile.nodes.folded[node[row]] : node[row]])
          layer = MATCH_LAYER;
        // A sample stands for the time that led up to it.
        const ticks = isOfTime ? Math.max(1, amount / profile.tickNs, wall[row] / profile.tickNs) : 1;
        const end = (tick[row] + 1 - shown.from) * columnsInTick;
        const start = end - ticks * columnsInTick;
        for (let column = Math.max(0, Math.floor(start)); column < end && column < columns; column++) {
          layers[layer][column] += (amount * (Math.min(end, column + 1) - Math.max(start, column))) / (end - start);
        }
      }
    }
    return layers;
  }

  /**
   * A thread's full height is all of its time. Several threads, and memory, are scaled to their own highest column.
   * @param {HTMLCanvasElement} canvas
   * @param {number[]} threads
   * @param {import("./weights.js").TickRange} shown
   * @param {{width: number, height: number, style: CSSStyleDeclaration}} look
   */
  draw(canvas, threads, shown, { width, height, style }) {
    const { profile, view } = this.page;
    const columns = Math.max(1, Math.floor(width / COLUMN_WIDTH));
    const isOneThreadsTime = this.isOfTime() && threads.length === 1;
    const layers = this.amounts(threads, shown, columns, isOneThreadsTime);
    const sums = layers[0].map((_, column) => layers.reduce((sum, layer) => sum + layer[column], 0));
    const columnTime = this.isOfTime() ? ((shown.to - shown.from) * profile.tickNs) / columns : 0;
    const full = isOneThreadsTime ? columnTime : Math.max(columnTime, ...sums);

    canvas.width = columns;
    canvas.height = Math.round(height * devicePixelRatio);
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const tops = new Float64Array(columns).fill(canvas.height);
    const stressed = ACTIVITIES_OF_METRIC[view.metric.name] ?? LAYERS;
    layers.forEach((amounts, layer) => {
      context.fillStyle = style.getPropertyValue(`--${LAYERS[layer]}`);
      context.globalAlpha = layer === MATCH_LAYER || stressed.includes(LAYERS[layer]) ? 1 : 0.25;
      amounts.forEach((amount, column) => {
        if (amount === 0) return;
        const size = (canvas.height * amount) / Math.max(full, sums[column]);
        // The smallest allocation still shows beside the largest.
        const visibleSize = this.isOfTime() ? size : Math.max(size, devicePixelRatio);
        context.fillRect(column, (tops[column] -= visibleSize), 1, visibleSize);
      });
    });
  }
}
