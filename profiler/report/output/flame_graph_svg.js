// The script of an SVG file. It reads the tree from the boxes that the file has drawn, and makes them interactive.
import { FlameGraph, bindSearchKeys, byId, matcherOf } from "./flame_graph.js";

/** @typedef {import("./flame_graph.js").Box} Box */

/**
 * @param {Element} container whose boxes are in depth-first order
 * @returns {Box[]} with percentages as their sizes
 */
function readBoxes(container) {
  /** @type {{box: Box, children: Box[]}[]} the last box, and its callers */
  const path = [];
  return Array.from(container.children, (element) => {
    const level = Number(element.getAttribute("data-level"));
    /** @type {Box[]} */
    const children = [];
    const box = {
      name: element.querySelector("text")?.textContent ?? "",
      size: parseFloat(element.getAttribute("width") ?? ""),
      parent: path[level - 1]?.box ?? null,
      level,
      children: () => children,
      describe: () => element.querySelector("title")?.textContent ?? "",
      element,
    };
    path[level - 1]?.children.push(box);
    path[level] = { box, children };
    return box;
  });
}

/**
 * @param {Box[]} boxes in depth-first order
 * @param {(name: string) => boolean} matches
 */
function matchedPercent(boxes, matches) {
  let matched = 0;
  let countedLevel = Infinity; // the callees of a match are counted with it
  for (const box of boxes.slice(1)) {
    if (box.level > countedLevel) continue;
    countedLevel = matches(box.name) ? box.level : Infinity;
    if (countedLevel === box.level) matched += box.size;
  }
  return matched;
}

function startSvg() {
  const container = /** @type {SVGElement} */ (document.querySelector("#boxes"));
  const field = /** @type {HTMLInputElement} */ (byId("search"));
  const hint = byId("details").textContent;
  const boxes = readBoxes(container);
  const graph = new FlameGraph(
    container,
    {
      width: () => 0.98 * document.documentElement.getBoundingClientRect().width,
      narrowest: 0,
      levels: () => [0, Infinity],
      onPoint: (box) => (byId("details").textContent = box?.describe() ?? hint),
      reveal: (box) => box.element?.scrollIntoView({ block: "nearest" }),
      growsUp: boxes[0].element?.getAttribute("y") !== "0",
    },
    boxes[0],
  );
  graph.draw();
  window.addEventListener("resize", () => graph.draw());
  field.addEventListener("input", () => {
    graph.matches = matcherOf(field.value);
    graph.draw();
    byId("matched").textContent =
      field.value === "" ? "" : `Matched: ${matchedPercent(boxes, graph.matches).toFixed(1)}%`;
  });
  bindSearchKeys(field);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") graph.zoom(graph.root);
  });
}

startSvg();
