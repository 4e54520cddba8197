// Tables, and the cells that several of them have.
import { shortName } from "../../output/flame_graph.js";
import { make, makeButton, moveFocusByKeys } from "./elements.js";
import { formatPercent } from "./format.js";

/** @typedef {import("./elements.js").Content} CellContent */

const ROWS_AT_A_TIME = 100;
const LONGEST_NAME = 100;

/**
 * @template Item
 * @typedef {object} Column
 * @property {CellContent} title
 * @property {"number" | "share" | "wide" | "text"} kind wide columns share the room that the others leave
 * @property {(item: Item) => CellContent} cell
 */

/**
 * @template Item
 * @param {Item[]} items
 * @param {Column<Item>[]} columns
 */
export function makeTable(items, columns) {
  if (items.length === 0) return make("p", "note", "Nothing here.");
  const body = make("tbody");
  const more = makeButton("link more", () => addRows());
  const addRows = () => {
    for (const item of items.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME)) {
      const row = make("tr", "", ...columns.map(({ kind, cell }) => make("td", kind, cell(item))));
      for (const button of row.querySelectorAll("button")) button.tabIndex = body.rows.length === 0 ? 0 : -1;
      for (const cell of row.querySelectorAll("td.wide, td.text")) cell.setAttribute("title", cell.textContent ?? "");
      body.append(row);
    }
    more.textContent = `${items.length - body.rows.length} more…`;
    more.hidden = body.rows.length === items.length;
  };
  addRows();
  moveFocusByKeys(body, "button", "ArrowUp", "ArrowDown");
  const head = make("thead", "", make("tr", "", ...columns.map(({ kind, title }) => make("th", kind, title))));
  return make("div", "", make("table", "", head, body), more);
}

/**
 * A percentage, on a bar of its length.
 * @param {number} part
 * @param {number} whole
 */
export function shareCell(part, whole) {
  const cell = make("span", "meter", formatPercent(part, whole));
  cell.style.setProperty("--share", formatPercent(part, whole));
  return cell;
}

/**
 * @param {string} name
 * @param {(() => void) | null} onClick
 */
export function nameCell(name, onClick) {
  const short = shortName(name, LONGEST_NAME);
  const cell = onClick === null ? make("span", "code", short) : makeButton("link code", onClick, short);
  cell.title = name;
  return cell;
}

/**
 * @param {string} title
 * @param {number} shown
 * @param {number} count
 */
export function tableHeading(title, shown = 0, count = shown) {
  return make("h3", "", shown < count ? `${title} (${shown} of ${count})` : title);
}
