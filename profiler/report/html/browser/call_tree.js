// The boxes of the flame graph: stacks, merged by function. A box's children are merged only when the graph asks for
// them, so the cost follows what is on the screen and not the size of the profile.
import { formatPercent, formatValue } from "./format.js";
import { functionAt } from "./profile.js";

/**
 * The nodes that one box stands for, and what each adds to its size.
 * @typedef {{func: number, nodes: number[], values: number[], size: number}} Bundle
 */

/**
 * @param {import("./weights.js").Page} page
 * @param {Bundle} bundle
 * @returns {Bundle[]} its callees or, in an inverted graph, its callers, by name
 */
function nextBundles({ profile, weights, view }, bundle) {
  const { parent, end } = profile.nodes;
  /** @type {Map<number, Bundle>} */
  const bundles = new Map();
  /** @type {(node: number, value: number) => void} */
  const add = (node, value) => {
    if (node === 0 || value <= 0) return;
    const func = functionAt(profile, node);
    const next = bundles.get(func) ?? { func, nodes: [], values: [], size: 0 };
    if (next.nodes.push(node) === 1) bundles.set(func, next);
    next.values.push(value);
    next.size += value;
  };
  bundle.nodes.forEach((node, index) => {
    if (!view.isInverted) {
      for (let callee = node + 1; callee < end[node]; callee = end[callee]) add(callee, weights.total[callee]);
    } else if (node === 0) {
      weights.self.forEach((value, leaf) => add(leaf, value));
    } else {
      add(parent[node], bundle.values[index]);
    }
  });
  /** @param {Bundle} next */
  const nameOf = (next) => profile.functions[next.func].name;
  return [...bundles.values()].sort((a, b) =>
    nameOf(a) < nameOf(b) ? -1 : nameOf(a) > nameOf(b) ? 1 : a.func - b.func,
  );
}

export class CallBox {
  /**
   * @param {import("./weights.js").Page} page which must not change while the box is in use
   * @param {CallBox | null} parent
   * @param {Bundle} bundle
   */
  constructor(page, parent, bundle) {
    this.page = page;
    this.parent = parent;
    this.bundle = bundle;
    /** @type {number} */
    this.level = parent === null ? 0 : parent.level + 1;
    this.func = bundle.func;
    this.size = bundle.size;
    this.name = page.profile.functions[this.func]?.name ?? "all";
    this.color = page.profile.functions[this.func]?.color ?? "hsl(0,0%,80%)";
    /** @type {CallBox[] | null} */
    this.known = null;
  }

  /** @param {import("./weights.js").Page} page */
  static rootOf(page) {
    const size = page.weights.total[0];
    return new CallBox({ ...page }, null, { func: -1, nodes: [0], values: [size], size });
  }

  /** @returns {CallBox[]} */
  children() {
    if (this.known !== null) return this.known;
    // As in the SVG, a function that does nothing but call itself is one box.
    let repeats = 1;
    let next = nextBundles(this.page, this.bundle);
    for (; next.length === 1 && next[0].func === this.func && next[0].size >= this.size * (1 - 1e-12); repeats++) {
      next = nextBundles(this.page, next[0]);
    }
    if (repeats > 1) this.name += ` ×${repeats}`;
    return (this.known = next.map((bundle) => new CallBox(this.page, this, bundle)));
  }

  figures() {
    const { profile, view, weights } = this.page;
    const origin = profile.functions[this.func]?.library || profile.functions[this.func]?.file;
    const amount = `${formatValue(this.size, view.metric.unit)}, ${formatPercent(this.size, weights.total[0])}`;
    return origin ? `${amount}, in ${origin}` : amount;
  }

  describe() {
    return `${this.name} (${this.figures()})`;
  }

  /**
   * @param {CallBox} box of another tree
   * @returns {CallBox} the box under this root that is on the same path, or as far along it as there is one
   */
  counterpartOf(box) {
    const path = [];
    for (let step = box; step.parent !== null; step = step.parent) path.push(step.func);
    /** @type {CallBox} */
    let found = this;
    for (const func of path.reverse()) {
      const child = found.children().find((candidate) => candidate.func === func);
      if (child === undefined) break;
      found = child;
    }
    return found;
  }
}
