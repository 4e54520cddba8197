// The source of one function, with self and total for each line.
import { byId, shortName } from "../../output/flame_graph.js";
import { make } from "./elements.js";
import { baseName, formatPercent, formatValue } from "./format.js";
import { weighFunctions } from "./selection_tables.js";
import { weighPlaces } from "./weights.js";

// So many lines are shown around those of the function, as far as the page has them.
const CONTEXT_LINES = 20;

/** @typedef {{self: number, total: number, isOfFunction: boolean}} LineFigures */

/**
 * @param {import("./weights.js").Page} page
 * @param {number} func
 * @returns {Map<number, LineFigures>} for each line of the function's file that has a frame
 */
function weighFileOf({ profile, weights }, func) {
  const { frames, functions } = profile;
  /** @type {Map<number, number>} */
  const placeOfLine = new Map();
  const ofFunction = new Set();
  const placeOfFrame = frames.line.map((line, frame) => {
    if (line === 0 || functions[frames.func[frame]].file !== functions[func].file) return -1;
    if (frames.func[frame] === func) ofFunction.add(line);
    if (!placeOfLine.has(line)) placeOfLine.set(line, placeOfLine.size);
    return placeOfLine.get(line) ?? -1;
  });
  const { self, total } = weighPlaces(profile, weights, placeOfFrame, placeOfLine.size);
  return new Map(
    [...placeOfLine].map(([line, at]) => [
      line,
      { self: self[at], total: total[at], isOfFunction: ofFunction.has(line) },
    ]),
  );
}

/**
 * @param {import("./profile.js").Source | undefined} source
 * @param {number[]} lines of a function, in order
 * @param {number} start the line at which it begins, or 0
 * @returns {[number, string][]} numbers and texts. A line of the function is there even if its text is not.
 */
function textAround(source, lines, start) {
  const first = Math.min(start || Infinity, lines[0]) - CONTEXT_LINES;
  const last = lines[lines.length - 1] + CONTEXT_LINES;
  const texts = new Map(lines.map((line) => [line, ""]));
  for (const excerpt of source?.excerpts ?? []) {
    excerpt.lines.forEach((text, index) => {
      if (excerpt.first + index >= first && excerpt.first + index <= last) texts.set(excerpt.first + index, text);
    });
  }
  return [...texts].sort(([a], [b]) => a - b);
}

/**
 * @param {import("./weights.js").Page} page
 * @param {[number, string][]} texts
 * @param {Map<number, LineFigures>} figures
 * @param {number} marked the line to point out
 */
function sourceTable({ view, weights }, texts, figures, marked) {
  const hottest = texts.reduce((most, [line]) => Math.max(most, figures.get(line)?.total ?? 0), 0);
  const body = make("tbody");
  texts.forEach(([line, text], index) => {
    const { self = 0, total = 0 } = figures.get(line) ?? {};
    const cells = [self, total].map((value) => {
      const cell = make("td", "number", value > 0 ? formatValue(value, view.metric.unit) : "");
      if (value > 0) cell.title = formatPercent(value, weights.total[0]);
      return cell;
    });
    const row = body.appendChild(
      make("tr", "", ...cells, make("td", "number quiet", String(line)), make("td", "code", text)),
    );
    row.classList.toggle("marked", line === marked);
    row.classList.toggle("after-gap", index > 0 && texts[index - 1][0] < line - 1);
    if (total > 0) row.style.setProperty("--heat", String(0.06 + (0.3 * (self + total / 3)) / hottest));
  });
  const titles = ["Self", "Total", "Line"].map((title) => make("th", "number", title));
  return make("table", "", make("thead", "", make("tr", "", ...titles, make("th"))), body);
}

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./profile.js").Source | undefined} source
 */
function sourceWarnings(profile, source) {
  if (profile.sources === undefined) return ["This page was made without sources."];
  if (source?.error !== undefined) return [`No source: ${source.error}.`];
  return source?.isNewer ? ["This file is newer than the profile, so its lines may have moved."] : [];
}

/** @param {import("./weights.js").Page} page */
function hottestFunction(page) {
  const places = weighFunctions(page);
  return (places.find(({ func }) => page.profile.functions[func].file !== "") ?? places[0])?.func ?? null;
}

/** @param {import("./weights.js").Page} page */
export function renderSource(page) {
  const { profile, view } = page;
  const func = view.func ?? hottestFunction(page);
  const { name = "Source", file = "", line: start = 0 } = profile.functions[func ?? -1] ?? {};
  Object.assign(byId("source-title"), { textContent: shortName(name, 80), title: name });
  Object.assign(byId("source-path"), { textContent: baseName(file), title: file });

  const pane = byId("source");
  const figures = func === null || file === "" ? new Map() : weighFileOf(page, func);
  const lines = [...figures.keys()].filter((line) => figures.get(line).isOfFunction).sort((a, b) => a - b);
  if (lines.length === 0) {
    pane.replaceChildren(
      make("p", "note", func === null ? "No function to show." : "The profile has no source lines for this."),
    );
    return;
  }
  /** @param {number} line */
  const heatOf = (line) => figures.get(line).self + figures.get(line).total;
  const marked = view.line || lines.reduce((best, line) => (heatOf(line) > heatOf(best) ? line : best));
  const source = profile.sources?.find(({ path }) => path === file);
  const warnings = sourceWarnings(profile, source).map((text) => make("p", "note", text));
  pane.replaceChildren(...warnings, sourceTable(page, textAround(source, lines, start), figures, marked));
  const row = /** @type {HTMLElement} */ (pane.querySelector(".marked"));
  pane.scrollTop = row.offsetTop - pane.clientHeight / 2.5;
}
