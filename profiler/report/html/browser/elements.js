// Making elements. A string always becomes a text node, so no name can be taken for markup.

/** @typedef {Node | string} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Content[]} contents
 */
export function make(tag, className = "", ...contents) {
  const element = document.createElement(tag);
  if (className !== "") element.className = className;
  element.append(...contents);
  return element;
}

/**
 * @param {string} className
 * @param {() => void} onClick
 * @param {Content[]} contents
 */
export function makeButton(className, onClick, ...contents) {
  const button = make("button", className, ...contents);
  button.addEventListener("click", onClick);
  return button;
}

/**
 * @param {string} name
 * @param {string} color
 */
export function legendEntry(name, color) {
  const swatch = make("i");
  swatch.style.background = color;
  return make("li", "", swatch, name);
}

/** @param {string} id */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/**
 * Lets two keys move among many buttons, of which only the last one visited is a stop for Tab.
 * @param {HTMLElement} container
 * @param {string} selector
 * @param {string} previousKey
 * @param {string} nextKey
 */
export function moveFocusByKeys(container, selector, previousKey, nextKey) {
  container.addEventListener("keydown", (event) => {
    if (event.key !== previousKey && event.key !== nextKey) return;
    const buttons = /** @type {HTMLElement[]} */ (Array.from(container.querySelectorAll(selector)));
    const index = buttons.indexOf(/** @type {HTMLElement} */ (event.target));
    const next = buttons[index + (event.key === nextKey ? 1 : -1)];
    if (index < 0 || next === undefined) return;
    event.preventDefault();
    for (const button of buttons) button.tabIndex = button === next ? 0 : -1;
    next.focus();
  });
}
