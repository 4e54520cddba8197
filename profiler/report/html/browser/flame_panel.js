// The page's flame graph, with its total, its legend and the line that describes a box.
import { FlameGraph, ROW_HEIGHT, byId, matcherOf } from "../../output/flame_graph.js";
import { CallBox } from "./call_tree.js";
import { inputById, legendEntry, make } from "./elements.js";
import { countText, formatPercent, formatValue } from "./format.js";
import { millisecondsAt } from "./profile.js";
import { matchingStacks, weigh } from "./weights.js";

// So many rows above and below the visible ones are drawn too.
const SPARE_ROWS = 12;

/** @param {import("./weights.js").Page} page */
function describeTotal({ profile, view, weights }) {
  const { unit, title } = view.metric;
  const amount = formatValue(weights.total[0], unit);
  // A title such as "bytes allocated" begins with its unit, which an amount of bytes has already.
  const what = unit === "samples" ? unit : title.startsWith(`${unit} `) ? title.replace(/^bytes /, "") : `of ${title}`;
  let text = `${amount} ${what}`;
  if (view.range.to - view.range.from < profile.tickCount) {
    text += `, from ${millisecondsAt(profile, view.range.from)} to ${millisecondsAt(profile, view.range.to)} ms`;
  }
  if (view.threads === null) return text;
  const [first] = view.threads;
  return `${text}, in ${view.threads.size === 1 ? profile.threads[first].name : countText(view.threads.size, "thread")}`;
}

/** @param {import("./weights.js").Page} page */
function describeMatches({ profile, view, weights }) {
  if (view.search === "") return "";
  const stacks = matchingStacks(profile, matcherOf(view.search));
  /** @param {import("./weights.js").Weights} of */
  const matchedIn = (of) => of.self.reduce((sum, value, node) => sum + value * stacks[node], 0);
  const matched = matchedIn(weights);
  if (matched > 0)
    return `Matched: ${formatValue(matched, view.metric.unit)}, ${formatPercent(matched, weights.total[0])}`;
  return view.isOwn && matchedIn(weigh(profile, { ...view, isOwn: false })) > 0
    ? "No match in own code: turn that off"
    : "No match";
}

export class FlamePanel {
  /** @param {import("./weights.js").Page} page */
  constructor(page) {
    this.page = page;
    this.scroller = byId("flame-scroller");
    this.drawnRow = 0;
    const host = {
      width: () => this.scroller.clientWidth,
      narrowest: 2,
      levels: () => this.levelsToDraw(),
      onPoint: (/** @type {unknown} */ box) => this.describe(/** @type {CallBox | null} */ (box)),
      onZoom: (/** @type {unknown} */ box) => this.afterZoom(/** @type {CallBox} */ (box)),
      reveal: (/** @type {{level: number}} */ box) => this.scrollTo(box.level),
    };
    this.graph = new FlameGraph(
      /** @type {SVGElement} */ (document.querySelector("#boxes")),
      host,
      CallBox.rootOf(page),
    );
    this.scroller.addEventListener("scroll", () => {
      if (Math.abs(this.scroller.scrollTop / ROW_HEIGHT - this.drawnRow) < SPARE_ROWS / 2) return;
      this.graph.draw();
      this.fitToGraph();
    });
    byId("zoom-out").addEventListener("click", () => this.zoomOut());
  }

  /** @returns {[number, number]} */
  levelsToDraw() {
    this.drawnRow = Math.floor(this.scroller.scrollTop / ROW_HEIGHT);
    return [
      Math.max(0, this.drawnRow - SPARE_ROWS),
      this.drawnRow + Math.ceil(innerHeight / 2 / ROW_HEIGHT) + SPARE_ROWS,
    ];
  }

  /** @param {number} level */
  scrollTo(level) {
    const { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(
      Math.max(scrollTop, (level + 2) * ROW_HEIGHT - clientHeight),
      (level - 1) * ROW_HEIGHT,
    );
  }

  /** @returns {boolean} whether it was zoomed in */
  zoomOut() {
    if (this.graph.focus === this.graph.root) return false;
    this.scroller.scrollTop = 0;
    this.graph.zoom(this.graph.root);
    return true;
  }

  /** @param {CallBox} box */
  afterZoom(box) {
    this.fitToGraph();
    if (box.parent !== null) this.page.update({ func: box.func, line: 0 });
  }

  /** @param {CallBox | null} box */
  describe(box) {
    const hint =
      this.graph.root.size > 0
        ? "Click a box to zoom in and see its source. Esc zooms out."
        : "There is nothing of this metric here.";
    byId("details").replaceChildren(
      ...(box === null ? [hint] : [make("b", "", box.name), make("span", "", box.figures())]),
    );
  }

  /** @param {Partial<import("./weights.js").View>} change */
  render(change) {
    const { view } = this.page;
    const root = CallBox.rootOf(this.page);
    const keepsPlace = !("isOwn" in change || "isInverted" in change);
    if (!keepsPlace) this.scroller.scrollTop = 0;
    this.graph.matches = matcherOf(view.search);
    this.graph.show(root, keepsPlace ? root.counterpartOf(/** @type {CallBox} */ (this.graph.focus)) : root);
    this.fitToGraph();
    this.describe(null);
    byId("total").textContent = describeTotal(this.page);
    byId("matched").textContent = describeMatches(this.page);
  }

  fitToGraph() {
    const { functions, categories } = this.page.profile;
    this.graph.container.setAttribute("height", String(this.graph.rows.length * ROW_HEIGHT));
    inputById("zoom-out").disabled = this.graph.focus === this.graph.root;
    /** @type {Map<string, string>} */
    const colors = new Map();
    for (const { box } of this.graph.rows.slice(1).flat()) {
      const { name, color } = categories[functions[/** @type {CallBox} */ (box).func].category];
      colors.set(name, color);
    }
    byId("legend").replaceChildren(...[...colors].sort().map(([name, color]) => legendEntry(name, color)));
  }
}
