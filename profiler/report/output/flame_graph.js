// A flame graph that can be zoomed, searched and walked by keyboard. The SVG file and the HTML report both use it.
// Names are only ever read and written as text.

/**
 * @typedef {object} Box
 * @property {string} name
 * @property {number} size in any unit
 * @property {Box | null} parent
 * @property {number} level 0 for the root
 * @property {() => Box[]} children is called only for a box that is wide enough to see, and gives the same each time
 * @property {() => string} describe
 * @property {string} [color] for a box that has no element yet
 * @property {Element} [element]
 */

/**
 * @typedef {object} FlameGraphHost
 * @property {() => number} width in pixels
 * @property {number} narrowest the width of the narrowest box that is drawn
 * @property {() => [number, number]} levels the first and the last that have to be drawn
 * @property {(box: Box | null) => void} onPoint the mouse or the keyboard has moved to a box, or away
 * @property {(box: Box) => void} [onZoom]
 * @property {(box: Box) => void} [reveal] scrolls to a box
 * @property {boolean} [growsUp]
 */

/** @typedef {{box: Box, start: number, share: number}} PlacedBox both numbers are parts of the width */

export const ROW_HEIGHT = 18;
const LETTER_WIDTH = 6.8;
// Levels that are out of sight are laid out only to learn the graph's height, and only up to so many boxes.
const MOST_UNSEEN_BOXES = 20000;

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} text
 * @returns {(name: string) => boolean} whether a name has the text, in either case
 */
export function matcherOf(text) {
  const wanted = text.toLowerCase();
  return (name) => wanted !== "" && name.toLowerCase().includes(wanted);
}

/**
 * Sends `/` and Ctrl-F to the search field.
 * @param {HTMLElement} field
 */
export function bindSearchKeys(field) {
  document.addEventListener("keydown", (event) => {
    if (event.target === field || !(event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))))
      return;
    event.preventDefault();
    field.focus();
  });
}

/**
 * A name that is too long loses its template arguments, then its parameters, then its scopes from the left.
 * @param {string} name
 * @param {number} letters
 */
export function shortName(name, letters) {
  if (name.length <= letters) return name;
  let short = "";
  let depth = 0;
  for (const letter of name.split(/([<>])/)) {
    if (letter === ">" && depth > 0) depth--;
    if (depth === 0) short += letter === "<" ? "<…" : letter;
    if (letter === "<") depth++;
  }
  if (depth > 0) short = name; // as in operator<<
  if (short.length > letters) short = short.replace(/(?<=.)\((?:[^()]|\([^()]*\))*\)(?: const)?(?=( ×\d+)?$)/, "");
  while (short.length > letters) {
    const scope = /::|\//.exec(short);
    if (scope === null) break;
    short = short.slice(scope.index + scope[0].length);
  }
  return short;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shapeOf(tag, attributes) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, String(value));
  return shape;
}

/**
 * Each box is an inner <svg>, which clips its text. flame_graph.cpp writes the same.
 * @param {Box} box
 */
function elementOf(box) {
  const element = shapeOf("svg", { y: box.level * ROW_HEIGHT, height: ROW_HEIGHT });
  element.appendChild(shapeOf("title", {})).textContent = box.describe();
  element.append(
    shapeOf("rect", { width: "100%", height: "100%", fill: box.color ?? "" }),
    shapeOf("text", { x: 4, y: 13 }),
  );
  return element;
}

export class FlameGraph {
  /**
   * @param {SVGElement} container
   * @param {FlameGraphHost} host
   * @param {Box} root
   */
  constructor(container, host, root) {
    this.container = container;
    this.host = host;
    this.root = root;
    /** The box that fills the width. */
    this.focus = root;
    /** The box that the keyboard is at. */
    this.cursor = root;
    this.matches = matcherOf("");
    /** @type {PlacedBox[][]} by level */
    this.rows = [];
    /** @type {WeakMap<Element, Box>} */
    this.boxOfElement = new WeakMap();

    container.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      if (box !== null) this.zoom(box);
      container.focus({ preventScroll: true }); // so that the keys go on from there
    });
    container.addEventListener("mousemove", (event) => host.onPoint(this.boxAt(event)));
    container.addEventListener("mouseleave", () => host.onPoint(null));
    container.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {Event} event */
  boxAt(event) {
    const element = /** @type {Element} */ (event.target).closest("svg");
    return (element && this.boxOfElement.get(element)) ?? null;
  }

  /**
   * @param {Box} root
   * @param {Box} focus
   */
  show(root, focus) {
    this.root = root;
    this.focus = this.cursor = focus;
    this.draw();
  }

  /** @param {Box} box */
  zoom(box) {
    this.show(this.root, box);
    this.host.onZoom?.(box);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const row = this.rows[this.cursor.level]?.map(({ box }) => box) ?? [];
    const callees = this.rows[this.cursor.level + 1]?.filter(({ box }) => box.parent === this.cursor) ?? [];
    const widestCallee = callees.sort((a, b) => b.share - a.share)[0]?.box;
    /** @type {Record<string, Box | null | undefined>} */
    const moves = {
      ArrowLeft: row[row.indexOf(this.cursor) - 1],
      ArrowRight: row[row.indexOf(this.cursor) + 1],
      ArrowUp: this.host.growsUp ? widestCallee : this.cursor.parent,
      ArrowDown: this.host.growsUp ? this.cursor.parent : widestCallee,
      Home: this.root,
    };
    if (event.key === "Enter") {
      this.zoom(this.cursor);
    } else if (event.key in moves && !event.altKey) {
      this.cursor = moves[event.key] ?? this.cursor;
      this.host.reveal?.(this.cursor);
      this.draw();
    } else {
      return;
    }
    event.preventDefault();
    this.host.onPoint(this.cursor);
  }

  /** @param {number} lastLevel */
  layOut(lastLevel) {
    /** @type {PlacedBox[][]} */
    const rows = [];
    for (let box = /** @type {Box | null} */ (this.focus); box !== null; box = box.parent) {
      rows.push([{ box, start: 0, share: 1 }]);
    }
    rows.reverse();
    const smallestShare = this.host.narrowest / this.host.width();
    for (let unseen = 0; unseen < MOST_UNSEEN_BOXES;) {
      const row = [];
      for (const parent of rows[rows.length - 1]) {
        let start = parent.start;
        for (const box of parent.box.children()) {
          const share = box.size / this.focus.size;
          if (share >= smallestShare) row.push({ box, start, share });
          start += share;
        }
      }
      if (row.length === 0) break;
      if (rows.push(row) > lastLevel) unseen += row.length;
    }
    return rows;
  }

  draw() {
    const [first, last] = this.host.levels();
    const width = this.host.width();
    this.rows = this.layOut(last);
    const drawn = document.createDocumentFragment();
    // In depth-first order, as a screen reader should meet them.
    const placed = this.rows.slice(first, last + 1).flat();
    for (const { box, start, share } of placed.sort((a, b) => a.start - b.start || a.box.level - b.box.level)) {
      const element = drawn.appendChild((box.element ??= elementOf(box)));
      this.boxOfElement.set(element, box);
      element.setAttribute("x", `${100 * start}%`);
      element.setAttribute("width", `${100 * share}%`);
      element.classList.toggle("caller", box.level < this.focus.level);
      element.classList.toggle("cursor", box === this.cursor);
      element.classList.toggle("match", box.level > 0 && this.matches(box.name));
      const letters = (share * width - 6) / LETTER_WIDTH;
      /** @type {Element} */ (element.lastElementChild).textContent = letters < 2 ? "" : shortName(box.name, letters);
    }
    this.container.replaceChildren(drawn);
  }
}
