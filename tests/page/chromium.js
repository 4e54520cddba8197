// One tab of a headless Chromium, with a mouse and a keyboard. It speaks the DevTools protocol over a pipe, and the
// browser can resolve no host.
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { pathToFileURL } = require("node:url");

const KEY_CODES = {
  Tab: 9,
  Enter: 13,
  Escape: 27,
  Home: 36,
  ArrowLeft: 37,
  ArrowUp: 38,
  ArrowRight: 39,
  ArrowDown: 40,
};
const MODIFIERS = { Ctrl: 2, Shift: 8 };

class Chromium {
  // The URLs that the open page has asked for, and what it has thrown or been refused.
  requests = [];
  errors = [];
  #replies = new Map();
  #lastId = 0;
  #session;
  #onLoad = () => {};

  static async start(directory) {
    const browser = new Chromium(directory);
    const { targetId } = await browser.send("Target.createTarget", { url: "about:blank" });
    browser.#session = (await browser.send("Target.attachToTarget", { targetId, flatten: true })).sessionId;
    for (const domain of ["Page", "Runtime", "Network", "Log"]) await browser.send(`${domain}.enable`);
    await browser.send("Emulation.setFocusEmulationEnabled", { enabled: true });
    await browser.resize(1280, 900);
    return browser;
  }

  constructor(directory) {
    const flags = [
      "--headless",
      "--no-sandbox",
      "--disable-gpu",
      "--disable-background-networking",
      "--no-proxy-server",
    ];
    flags.push("--disable-component-update", "--disable-extensions", "--no-first-run", "--disable-smooth-scrolling");
    flags.push(
      "--host-resolver-rules=MAP * ~NOTFOUND",
      "--remote-debugging-pipe",
      `--user-data-dir=${directory}/browser`,
    );
    this.process = spawn("chromium", [...flags, "about:blank"], {
      env: { ...process.env, HOME: directory },
      stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
    });
    this.ended = once(this.process, "exit");
    this.process.on("exit", () =>
      this.#replies.forEach((settle) => settle({ error: { message: "Chromium has ended" } })),
    );
    let rest = "";
    this.process.stdio[4].setEncoding("utf8").on("data", (text) => {
      const messages = (rest + text).split("\0");
      rest = messages.pop();
      for (const message of messages) this.#receive(JSON.parse(message));
    });
  }

  #receive(message) {
    const { id, method, params } = message;
    this.#replies.get(id)?.(message);
    this.#replies.delete(id);
    if (method === "Page.loadEventFired") this.#onLoad();
    if (method === "Network.requestWillBeSent") this.requests.push(params.request.url);
    if (method === "Log.entryAdded" && params.entry.level === "error") this.errors.push(params.entry.text);
    if (method === "Runtime.exceptionThrown") this.errors.push(params.exceptionDetails.exception?.description);
  }

  async send(method, params = {}) {
    const id = ++this.#lastId;
    this.process.stdio[3].write(`${JSON.stringify({ id, method, params, sessionId: this.#session })}\0`);
    const { result, error } = await new Promise((resolve) => this.#replies.set(id, resolve));
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  async stop() {
    this.process.stdio[3].end();
    await this.ended;
  }

  // Runs a function in the page, and returns its result.
  async run(work, ...values) {
    const expression = `(${work})(...${JSON.stringify(values)})`;
    const reply = await this.send("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true });
    if (reply.exceptionDetails) throw new Error(`${expression}: ${reply.exceptionDetails.exception?.description}`);
    return reply.result.value;
  }

  // Returns once the page has drawn all that it has to. A chart is drawn a frame after its track.
  async settle() {
    for (let frames = 0; frames < 3;) {
      if (this.errors.length > 0) throw new Error(this.errors.join("\n"));
      const isBusy = await this.run(async () => {
        await new Promise(requestAnimationFrame);
        return document.querySelector("[aria-busy=true]") !== null;
      });
      frames = isBusy ? 0 : frames + 1;
    }
  }

  async open(path) {
    this.requests = [];
    this.errors = [];
    const loaded = new Promise((resolve) => (this.#onLoad = resolve));
    await this.send("Page.navigate", { url: pathToFileURL(path).href });
    await loaded;
    await this.settle();
  }

  resize(width, height) {
    return this.send("Emulation.setDeviceMetricsOverride", { width, height, deviceScaleFactor: 1, mobile: false });
  }

  async setColorScheme(value) {
    await this.send("Emulation.setEmulatedMedia", { features: [{ name: "prefers-color-scheme", value }] });
    await this.settle();
  }

  async screenshot() {
    return Buffer.from((await this.send("Page.captureScreenshot")).data, "base64");
  }

  texts(selector) {
    return this.run(
      (selector) => Array.from(document.querySelectorAll(selector), (found) => found.textContent),
      selector,
    );
  }

  async text(selector) {
    return (await this.texts(selector))[0];
  }

  // The cells of each row of the tables inside an element.
  rows(selector) {
    const read = (selector) =>
      Array.from(document.querySelectorAll(`${selector} tbody tr`), (row) =>
        Array.from(row.cells, (cell) => cell.textContent),
      );
    return this.run(read, selector);
  }

  // Where the first element is whose text begins so. It is scrolled into view.
  boundsOf(selector, start = "") {
    const find = (selector, start) => {
      const found = [...document.querySelectorAll(selector)].find(({ textContent }) => textContent.startsWith(start));
      found.scrollIntoView({ block: "nearest" });
      return found.getBoundingClientRect().toJSON();
    };
    return this.run(find, selector, start);
  }

  #mouse(type, x, y, modifier) {
    const buttons = type === "mouseReleased" ? 0 : 1;
    const modifiers = MODIFIERS[modifier];
    return this.send("Input.dispatchMouseEvent", { type, x, y, button: "left", buttons, clickCount: 1, modifiers });
  }

  async click(selector, start, modifier) {
    const { x, y } = await this.boundsOf(selector, start);
    for (const type of ["mousePressed", "mouseReleased"]) await this.#mouse(type, x + 6, y + 8, modifier);
    await this.settle();
  }

  // From one part of an element's width to another.
  async drag(selector, from, to) {
    const { x, y, width } = await this.boundsOf(selector);
    const steps = [
      ["mousePressed", from],
      ["mouseMoved", (from + to) / 2],
      ["mouseMoved", to],
      ["mouseReleased", to],
    ];
    for (const [type, part] of steps) await this.#mouse(type, x + part * width, y + 30);
    await this.settle();
  }

  // Each is a letter, or a name such as "Enter" or "Shift+Tab".
  async press(...keys) {
    for (const name of keys) {
      const [, modifier, key] = /^(?:(\w+)\+)?(.+)$/.exec(name);
      const text = key === "Enter" ? "\r" : key.length === 1 && modifier !== "Ctrl" ? key : "";
      const event = { key, text, windowsVirtualKeyCode: KEY_CODES[key], modifiers: MODIFIERS[modifier] };
      for (const type of ["keyDown", "keyUp"]) await this.send("Input.dispatchKeyEvent", { type, ...event });
      await this.run(() => new Promise(requestAnimationFrame));
    }
    await this.settle();
  }
}

module.exports = { Chromium };
