// Starts the page, and keeps its parts in step with what the reader picks.
import { bindSearchKeys, byId } from "../../output/flame_graph.js";
import { inputById, make, makeButton, moveFocusByKeys } from "./elements.js";
import { FlamePanel } from "./flame_panel.js";
import { countText, formatTime } from "./format.js";
import { metricNamed, readProfile } from "./profile.js";
import { locksTables, lossesList, processesTables, spansTables } from "./recording_tables.js";
import { functionsTable, linesTable, waitsTables } from "./selection_tables.js";
import { renderSource } from "./source_panel.js";
import { Timeline } from "./timeline.js";
import { weigh } from "./weights.js";

/** @typedef {Partial<import("./weights.js").View>} ViewChange */

/** @param {import("./profile.js").Profile} profile */
function tabsFor(profile) {
  const waits = profile.categories.some(({ activity }) => activity === "waiting" || activity === "lock");
  return [
    { name: "Functions", contents: functionsTable, isThere: true },
    { name: "Lines", contents: linesTable, isThere: profile.frames.line.some(Boolean) },
    { name: "Waits", contents: waitsTables, isThere: waits && metricNamed(profile, "wall") !== undefined },
    { name: "Locks", contents: locksTables, isThere: profile.locks.length > 0 },
    { name: "Spans", contents: spansTables, isThere: profile.markers.length > 0 },
    { name: "Processes", contents: processesTables, isThere: profile.processes.length > 0 },
    { name: "Losses", contents: lossesList, isThere: true },
  ].filter(({ isThere }) => isThere);
}

/** @param {import("./profile.js").Profile} profile */
function showHeading(profile) {
  const threads = new Set(profile.threads.map(({ pid, tid }) => `${pid} ${tid}`)).size;
  const processes = new Set(profile.threads.map(({ pid }) => pid)).size;
  const date = new Date(profile.epoch > 0 ? profile.epoch : NaN);
  const facts = [
    profile.duration > 0 && formatTime(profile.duration),
    threads > 1 && countText(threads, "thread"),
    processes > 1 && countText(processes, "process"),
    profile.hasTimeline && profile.interval > 0 && `a sample every ${formatTime(profile.interval)}`,
    !Number.isNaN(date.getTime()) && date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  ];
  document.title = `${profile.title} – gyre`;
  Object.assign(byId("title"), { textContent: profile.title, title: profile.title });
  byId("facts").textContent = facts.filter(Boolean).join(" · ");

  const lines = profile.deadlockLines.map((line) => make("p", "", line));
  if (lines.length > 0) byId("alerts").append(make("div", "alert", make("h2", "", "Deadlock"), ...lines));
  if (profile.threads.length === 0) byId("alerts").append(make("div", "alert", "This profile has no samples."));
}

class ReportPage {
  /** @param {import("./profile.js").Profile} profile */
  constructor(profile) {
    this.profile = profile;
    // A program that only waited opens with its waits. Any other first metric has been asked for.
    const offered = profile.metrics.filter(
      ({ name, values }) => values.some(Boolean) || (name === profile.firstMetric && name !== "cpu"),
    );
    this.metrics = offered.length > 0 ? offered : profile.metrics.slice(0, 1);
    /** @type {import("./weights.js").View} */
    this.view = {
      metric: this.metrics.find(({ name }) => name === profile.firstMetric) ?? this.metrics[0],
      range: { from: 0, to: profile.tickCount },
      threads: null,
      isOwn: true,
      isInverted: profile.isInverted,
      search: "",
      order: "self",
      func: null,
      line: 0,
    };
    this.weights = weigh(profile, this.view);
    /** @type {ViewChange | null} what has changed since the page was drawn */
    this.pending = null;
    /** @type {(change: ViewChange) => void} Changes are drawn together, once for each frame of the screen. */
    this.update = (change) => {
      if (this.pending === null) requestAnimationFrame(() => this.render());
      this.pending = { ...this.pending, ...change };
      this.view = { ...this.view, ...change };
    };
    /** @type {(func: number, line?: number) => void} */
    this.openSource = (func, line = 0) => {
      this.update({ func, line });
      byId("source-card").scrollIntoView({ block: "nearest" });
    };

    this.tabs = tabsFor(profile);
    this.tab = this.tabs[0];
    this.timeline = new Timeline(this);
    this.flame = new FlamePanel(this);
    this.addTabs();
    this.bindControls();
    this.update(this.view);
  }

  addTabs() {
    for (const tab of this.tabs) {
      const open = () => {
        this.tab = tab;
        this.renderTab();
      };
      const button = byId("tabs").appendChild(makeButton("tab", open, tab.name));
      button.setAttribute("role", "tab");
      button.addEventListener("focus", open);
      button.classList.toggle("has-warning", tab.contents === lossesList && this.profile.losses.length > 0);
    }
    moveFocusByKeys(byId("tabs"), "button", "ArrowLeft", "ArrowRight");
  }

  bindControls() {
    for (const metric of this.metrics) {
      const radio = Object.assign(make("input"), { type: "radio", name: "metric", value: metric.name });
      radio.addEventListener("change", () => this.update({ metric }));
      byId("metrics").appendChild(make("label", "", radio, metric.label)).title = metric.title;
    }
    const [own, inverted, search] = ["own", "inverted", "search"].map(inputById);
    own.addEventListener("change", () => this.update({ isOwn: own.checked, func: null, line: 0 }));
    inverted.addEventListener("change", () => this.update({ isInverted: inverted.checked }));
    search.addEventListener("input", () => this.update({ search: search.value, func: null, line: 0 }));
    byId("show-keys").addEventListener("click", () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal());
    bindSearchKeys(search);
    document.addEventListener("keydown", (event) => this.onKey(event));
    const redraw = () => this.update({ metric: this.view.metric });
    addEventListener("resize", redraw);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || byId("keys").hasAttribute("open")) return;
    if (event.key === "Escape") {
      event.preventDefault();
      inputById("search").blur();
      if (this.view.search !== "") this.update({ search: "" });
      else if (!this.flame.zoomOut()) this.timeline.showAll();
    } else if (!(/** @type {Element} */ (event.target).matches("[type=search], [type=number]"))) {
      const metric = this.metrics[Number(event.key) - 1];
      if (metric !== undefined) this.update({ metric });
      const button = { o: "own", c: "inverted", "?": "show-keys" }[event.key];
      if (button !== undefined) byId(button).click();
    }
  }

  render() {
    const change = this.pending ?? {};
    this.pending = null;
    /** @param {string[]} fields */
    const changes = (...fields) => fields.some((field) => field in change);
    const movesWeights = changes("metric", "range", "threads", "isOwn");
    if (movesWeights) this.weights = weigh(this.profile, this.view);
    if (movesWeights || changes("search")) this.timeline.render(change);
    if (movesWeights || changes("search", "isInverted")) this.flame.render(change);
    if (movesWeights || changes("search", "order")) this.renderTab();
    if (movesWeights || changes("search", "func")) renderSource(this);

    for (const radio of byId("metrics").querySelectorAll("input"))
      radio.checked = radio.value === this.view.metric.name;
    inputById("own").checked = this.view.isOwn;
    inputById("inverted").checked = this.view.isInverted;
    inputById("search").value = this.view.search;
    document.body.setAttribute("aria-busy", "false");
  }

  renderTab() {
    byId("tabs")
      .querySelectorAll("button")
      .forEach((button, index) => {
        button.setAttribute("aria-selected", String(this.tabs[index] === this.tab));
        button.tabIndex = this.tabs[index] === this.tab ? 0 : -1;
      });
    const panel = byId("panel");
    const hadFocus = panel.contains(document.activeElement);
    panel.replaceChildren(...this.tab.contents(this));
    panel.scrollTop = 0;
    if (hadFocus)
      /** @type {HTMLElement | null} */ (panel.querySelector("tbody button"))?.focus({ preventScroll: true });
  }
}

try {
  const profile = await readProfile(byId("data").textContent ?? "");
  byId("data").remove();
  showHeading(profile);
  new ReportPage(profile);
  byId("status").hidden = true;
} catch (error) {
  byId("status").textContent =
    `This page cannot be shown. It is damaged, or the browser is from before 2023. (${error})`;
  throw error;
}
