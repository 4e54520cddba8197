// The timeline: a track for each thread and process, on which the reader picks threads and a range.
import { byId } from "../../output/flame_graph.js";
import { inputById, legendEntry, make, makeButton, moveFocusByKeys } from "./elements.js";
import { countText, formatValue } from "./format.js";
import { metricNamed, millisecondsAt, tickAt } from "./profile.js";
import { TrackCharts } from "./track_chart.js";
import { weigh } from "./weights.js";

const TRACKS_AT_A_TIME = 400;
const SHORTEST_DRAG = 4;
const AXIS_LABEL_WIDTH = 90;

/**
 * @typedef {{name: string, note: string, threads: number[], kind: "all" | "process" | "member" | "thread"}} Track
 * @typedef {{track: Track, button: HTMLElement, amount: HTMLElement, canvas: HTMLCanvasElement}} TrackRow
 */

/**
 * @param {import("./profile.js").Profile} profile
 * @returns {Track[]} processes and their threads, those with the most CPU time first
 */
function tracksOf(profile) {
  const range = { from: 0, to: profile.tickCount };
  const metric = metricNamed(profile, "cpu") ?? profile.metrics[0];
  const cpu = weigh(profile, { metric, range, threads: new Set(), isOwn: false }).ofThread;
  const all = [...profile.threads.keys()].sort((a, b) => cpu[b] - cpu[a]);
  /** @type {Map<string, {cpu: number, threads: Map<string, number[]>}>} a thread can be in several files */
  const processes = new Map();
  for (const index of all) {
    const { pid, tid, name } = profile.threads[index];
    const process = processes.get(pid) ?? { cpu: 0, threads: new Map() };
    process.cpu += cpu[index];
    process.threads.set(`${tid} ${name}`, [...(process.threads.get(`${tid} ${name}`) ?? []), index]);
    processes.set(pid, process);
  }
  /** @type {Track[]} */
  const tracks = [];
  for (const process of [...processes.values()].sort((a, b) => b.cpu - a.cpu)) {
    const members = [...process.threads.values()];
    const { process: name, pid } = profile.threads[members[0][0]];
    if (processes.size > 1) tracks.push({ name, note: pid, threads: members.flat(), kind: "process" });
    if (processes.size > 1 && members.length === 1) continue;
    for (const threads of members) {
      const thread = profile.threads[threads[0]];
      tracks.push({ name: thread.name, note: thread.tid, threads, kind: processes.size > 1 ? "member" : "thread" });
    }
  }
  return tracks.length > 1 ? [{ name: "All threads", note: "", threads: all, kind: "all" }, ...tracks] : tracks;
}

export class Timeline {
  /** @param {import("./weights.js").Page} page */
  constructor(page) {
    this.page = page;
    this.whole = { from: 0, to: page.profile.tickCount };
    /** The part of the recording that fills the width. */
    this.shown = this.whole;
    this.area = byId("range-area");
    this.charts = new TrackCharts(page);
    /** @type {Map<Element, TrackRow>} */
    this.rows = new Map();
    /** @type {Set<TrackRow>} only these are kept up to date */
    this.visible = new Set();
    this.observer = new IntersectionObserver((entries) => this.followScroll(entries), {
      root: byId("track-scroller"),
      rootMargin: "100px",
    });
    const tracks = tracksOf(page.profile);
    this.addTracks(tracks);
    moveFocusByKeys(byId("tracks"), "button", "ArrowUp", "ArrowDown");
    this.bindDrag();
    this.bindControls();
    byId("timeline").classList.toggle("timeless", !page.profile.hasTimeline);
    byId("timeline").hidden = tracks.length < (page.profile.hasTimeline ? 1 : 2);
    if (!page.profile.hasTimeline) byId("timeline-title").textContent = "Threads";
  }

  /** @param {Track[]} tracks */
  addTracks(tracks) {
    for (const track of tracks.slice(0, TRACKS_AT_A_TIME)) {
      const amount = make("span", "amount");
      const button = make("button", "", make("span", "name", track.name), make("span", "quiet", track.note), amount);
      button.title = `${track.name} ${track.note}`;
      button.tabIndex = this.rows.size === 0 ? 0 : -1;
      button.addEventListener("click", (event) => this.pick(track, event.ctrlKey || event.metaKey || event.shiftKey));
      const canvas = make("canvas");
      const element = byId("tracks").appendChild(make("div", `track ${track.kind}`, button, canvas));
      this.rows.set(element, { track, button, amount, canvas });
      this.observer.observe(element);
    }
    const rest = tracks.slice(TRACKS_AT_A_TIME);
    if (rest.length === 0) return;
    const showRest = () => {
      more.remove();
      this.addTracks(rest);
    };
    const more = byId("tracks").appendChild(
      makeButton("link more", showRest, `${countText(rest.length, "more track")}…`),
    );
  }

  /** @param {IntersectionObserverEntry[]} entries */
  followScroll(entries) {
    const appeared = [];
    for (const { target, isIntersecting } of entries) {
      const row = /** @type {TrackRow} */ (this.rows.get(target));
      if (isIntersecting) appeared.push(row);
      this.visible[isIntersecting ? "add" : "delete"](row);
    }
    this.drawCharts(appeared);
    this.label(appeared);
  }

  /** @param {Track} track */
  isPicked(track) {
    return track.threads.every((thread) => this.page.view.threads?.has(thread));
  }

  /**
   * @param {Track} track
   * @param {boolean} keepsOthers
   */
  pick(track, keepsOthers) {
    const before = this.page.view.threads;
    const threads = new Set(keepsOthers ? before : []);
    const drops = this.isPicked(track) && (keepsOthers || before?.size === track.threads.length);
    for (const thread of track.threads) threads[drops ? "delete" : "add"](thread);
    const isAllOrNone = threads.size === 0 || threads.size === this.page.profile.threads.length;
    this.page.update({ threads: isAllOrNone ? null : threads });
  }

  /**
   * @param {number} one
   * @param {number} other ticks, in either order
   */
  setRange(one, other) {
    const from = Math.min(Math.max(Math.min(one, other), 0), this.whole.to - 1);
    this.page.update({ range: { from, to: Math.min(Math.max(one, other, from + 1), this.whole.to) } });
  }

  bindDrag() {
    /** @param {number} x */
    const tickUnder = (x) => {
      const { left, width } = this.area.getBoundingClientRect();
      return (
        this.shown.from + Math.round(Math.min(Math.max((x - left) / width, 0), 1) * (this.shown.to - this.shown.from))
      );
    };
    /** @type {{x: number, hasMoved: boolean} | null} */
    let drag = null;
    this.area.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      drag = { x: event.clientX, hasMoved: false };
      this.area.setPointerCapture(event.pointerId);
    });
    this.area.addEventListener("pointermove", (event) => {
      if (drag === null) return;
      drag.hasMoved ||= Math.abs(event.clientX - drag.x) >= SHORTEST_DRAG;
      if (drag.hasMoved) this.setRange(tickUnder(drag.x), tickUnder(event.clientX));
    });
    this.area.addEventListener("pointerup", () => {
      if (drag?.hasMoved === false) this.page.update({ range: this.shown });
    });
    this.area.addEventListener("lostpointercapture", () => (drag = null));
  }

  bindControls() {
    this.area.addEventListener("keydown", (event) => this.onKey(event));
    const fields = [inputById("from"), inputById("to")];
    for (const field of fields) {
      field.addEventListener("change", () => {
        const [from, to] = fields.map(({ valueAsNumber }) => tickAt(this.page.profile, valueAsNumber));
        this.setRange(Math.floor(from || 0), Number.isNaN(to) ? this.whole.to : Math.ceil(to));
      });
    }
    byId("zoom-range").addEventListener("click", () => this.zoomTo(this.page.view.range));
    byId("show-all").addEventListener("click", () => this.showAll());
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { from, to } = this.page.view.range;
    if (event.key === "Enter") this.zoomTo({ from, to });
    if ((event.key !== "ArrowLeft" && event.key !== "ArrowRight") || event.altKey) return;
    event.preventDefault();
    const length = this.shown.to - this.shown.from;
    const step = Math.max(Math.round(length / 20), 1) * (event.key === "ArrowLeft" ? -1 : 1);
    const move = Math.min(Math.max(step, this.shown.from - from), this.shown.to - to);
    if (event.shiftKey) this.setRange(from, Math.min(Math.max(from + 1, to + step), this.shown.to));
    else if (to - from === length) this.setRange(from, from + 2 * Math.abs(step));
    else this.setRange(from + move, to + move);
  }

  /** @param {import("./weights.js").TickRange} range */
  zoomTo(range) {
    this.shown = range;
    this.render({ metric: this.page.view.metric });
  }

  showAll() {
    this.zoomTo(this.whole);
    this.page.update({ range: this.whole, threads: null });
  }

  /** @param {Partial<import("./weights.js").View>} change */
  render(change) {
    const { profile, view } = this.page;
    const { from, to } = view.range;
    const leavesZoom = from < this.shown.from || to > this.shown.to;
    if (leavesZoom) this.shown = this.whole;
    if ("search" in change) this.charts.followSearch();
    if (leavesZoom || "metric" in change || "search" in change || "isOwn" in change) {
      this.drawAxis();
      this.drawCharts([...this.visible]);
      byId("timeline-legend").replaceChildren(...this.charts.legend().map(([name, color]) => legendEntry(name, color)));
    }
    this.label([...this.visible]);

    const length = this.shown.to - this.shown.from;
    const range = byId("range");
    range.hidden = inputById("zoom-range").disabled = to - from === length;
    range.style.left = `${(100 * (from - this.shown.from)) / length}%`;
    range.style.width = `${(100 * (to - from)) / length}%`;
    inputById("from").valueAsNumber = millisecondsAt(profile, from);
    inputById("to").valueAsNumber = millisecondsAt(profile, to);
    inputById("show-all").disabled = to - from === profile.tickCount && view.threads === null;
  }

  /** @param {TrackRow[]} rows */
  label(rows) {
    const { view, weights } = this.page;
    for (const { track, button, amount } of rows) {
      const sum = track.threads.reduce((before, thread) => before + weights.ofThread[thread], 0);
      amount.textContent = sum > 0 ? formatValue(sum, view.metric.unit) : "";
      button.setAttribute("aria-pressed", String(this.isPicked(track)));
    }
    byId("tracks").classList.toggle("has-pick", view.threads !== null);
  }

  /** @param {TrackRow[]} rows */
  drawCharts(rows) {
    if (!this.page.profile.hasTimeline) return;
    const style = getComputedStyle(this.area);
    const width = this.area.clientWidth;
    const heights = rows.map(({ canvas }) => canvas.clientHeight);
    rows.forEach(({ canvas, track }, i) =>
      this.charts.draw(canvas, track.threads, this.shown, { width, height: heights[i], style }),
    );
  }

  drawAxis() {
    const [start, end] = [this.shown.from, this.shown.to].map((tick) => millisecondsAt(this.page.profile, tick));
    const least = ((end - start) * AXIS_LABEL_WIDTH) / Math.max(this.area.clientWidth, AXIS_LABEL_WIDTH);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const [unit, size] = step >= 100 ? ["s", 1000] : ["ms", 1];
    const labels = [];
    for (let count = 0, index = Math.ceil(start / step); index * step < end && count < 100; count++, index++) {
      const label = make("span", "", `${Number(((index * step) / size).toPrecision(12))} ${unit}`);
      label.style.left = `${(100 * (index * step - start)) / (end - start)}%`;
      labels.push(label);
    }
    byId("axis").replaceChildren(...labels);
  }
}
