// Zoom and search for a flame graph. Names are only ever read and written as text.
"use strict";

/**
 * The boxes are in depth-first order. Starts and sizes are percentages of the whole.
 * @typedef {{element: Element, name: string, level: number, start: number, size: number}} Box
 */

/** @param {string} id */
function byId(id) {
  return /** @type {Element} */ (document.getElementById(id));
}

const input = /** @type {HTMLInputElement} */ (byId("search"));
const hint = byId("details").textContent;

/** @type {Box[]} */
const boxes = Array.from(byId("boxes").children, (element) => ({
  element,
  name: element.querySelector("text")?.textContent ?? "",
  level: Number(element.getAttribute("data-level")),
  start: parseFloat(element.getAttribute("x") ?? ""),
  size: parseFloat(element.getAttribute("width") ?? ""),
}));

/**
 * @param {Box} box
 * @param {number} start
 * @param {number} size
 */
function show(box, start, size) {
  box.element.classList.remove("hidden");
  box.element.setAttribute("x", `${start}%`);
  box.element.setAttribute("width", `${size}%`);
}

/** @param {number} index of the box that is to fill the width */
function zoom(index) {
  const focus = boxes[index];
  for (const box of boxes) {
    box.element.classList.add("hidden");
    box.element.classList.remove("caller");
  }
  show(focus, 0, 100);
  const factor = 100 / focus.size;
  for (let i = index + 1; i < boxes.length && boxes[i].level > focus.level; i++) {
    show(boxes[i], (boxes[i].start - focus.start) * factor, boxes[i].size * factor);
  }
  for (let i = index, level = focus.level; level > 0; i--) {
    if (boxes[i].level >= level) continue;
    level = boxes[i].level;
    show(boxes[i], 0, 100);
    boxes[i].element.classList.add("caller");
  }
}

/** @param {string} text part of a name, in either case */
function search(text) {
  let matched = 0;
  let countedLevel = Infinity; // what lies above a match is counted with it
  for (const box of boxes) {
    const match = text !== "" && box.level > 0 && box.name.toLowerCase().includes(text.toLowerCase());
    box.element.classList.toggle("match", match);
    if (box.level > countedLevel) continue;
    countedLevel = match ? box.level : Infinity;
    if (match) matched += box.size;
  }
  byId("matched").textContent = text === "" ? "" : `Matched: ${matched.toFixed(1)}%`;
}

boxes.forEach(({ element }, index) => {
  element.addEventListener("click", () => zoom(index));
  element.addEventListener("mouseenter", () => {
    byId("details").textContent = element.querySelector("title")?.textContent ?? "";
  });
  element.addEventListener("mouseleave", () => {
    byId("details").textContent = hint;
  });
});

input.addEventListener("input", () => search(input.value));

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    zoom(0);
  } else if (event.target !== input && (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
    event.preventDefault();
    input.focus();
  }
});
