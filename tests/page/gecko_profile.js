// Writes Gecko profiles whose figures are known.

const CATEGORIES = ["Other", "Application", "Library", "Blocked"];
const SUBCATEGORIES = ["Other", "Lock", "I/O", "Idle"];

// Frames. The program's own are in the profile's one source file.
const own = (name, start, line) => [`${name} (app:${start})[0]`, line, "Application", "Other"];
const libc = (name) => [`${name} (in libc.so.6)`, null, "Library", "Other"];
const wait = (call, kind) => [`${call} (in kernel)`, null, "Blocked", kind];
const subject = (name, kind) => [`${name} (in waited for)`, null, "Blocked", kind];

function table(columns, data) {
  return { schema: Object.fromEntries(columns.map((column, index) => [column, index])), data };
}

class Interned {
  rows = [];
  #indexes = new Map();

  indexOf(row) {
    const key = String(row);
    if (!this.#indexes.has(key)) this.#indexes.set(key, this.rows.push(row) - 1);
    return this.#indexes.get(key);
  }
}

class Thread {
  #strings = new Interned();
  #frames = new Interned();
  #stacks = new Interned();
  #samples = [];
  #markers = [];
  #holds = [];

  constructor(name, tid = 100, pid = 100) {
    Object.assign(this, { name, tid, pid });
  }

  // `frames` go on from the stack `prefix`, outermost first.
  stack(frames, prefix = null) {
    return frames.reduce((outer, [location, line, category, kind]) => {
      const frame = [this.#strings.indexOf(location), line, CATEGORIES.indexOf(category), SUBCATEGORIES.indexOf(kind)];
      return this.#stacks.indexOf([outer, this.#frames.indexOf(frame)]);
    }, prefix);
  }

  // Samples are 1 ms apart, from 0.5 ms on.
  sample(stack, cpuNanoseconds) {
    this.#samples.push([stack, this.#samples.length + 0.5, cpuNanoseconds]);
  }

  samples(frames, count) {
    const stack = this.stack(frames);
    for (let i = 0; i < count; i++) this.sample(stack, frames.at(-1)[2] === "Blocked" ? 0 : 1e6);
    return this;
  }

  span(name, start, end) {
    this.#markers.push([this.#strings.indexOf(name), start, end, 1, 0, null]);
    return this;
  }

  allocation(frames, time, size, memoryAddress) {
    const stack = { samples: table(["stack", "time"], [[this.stack(frames), time]]) };
    const data = { type: "Native allocation", size, memoryAddress, gyreCount: 1, threadId: this.tid, stack };
    this.#markers.push([this.#strings.indexOf(data.type), time, null, 0, 0, data]);
    return this;
  }

  hold(lock, holder, frames, start, end) {
    const names = [lock, holder.name].map((name) => this.#strings.indexOf(name));
    this.#holds.push([start, end, ...names, holder.tid, this.stack(frames), 0]);
    return this;
  }

  toJSON() {
    return {
      name: this.tid === this.pid ? "GeckoMain" : this.name,
      gyreName: this.name,
      processName: this.tid === this.pid ? this.name : "app",
      pid: this.pid,
      tid: this.tid,
      stringTable: this.#strings.rows,
      frameTable: table(["location", "line", "category", "subcategory"], this.#frames.rows),
      stackTable: table(["prefix", "frame"], this.#stacks.rows),
      samples: table(["stack", "time", "threadCPUDelta"], this.#samples),
      markers: table(["name", "startTime", "endTime", "phase", "category", "data"], this.#markers),
      gyreHolds: table(["startTime", "endTime", "lock", "holder", "tid", "stack", "deadlock"], this.#holds),
    };
  }
}

function geckoProfile(threads, { product = "app", source = "app.cpp", losses = {}, notes = [] } = {}) {
  return JSON.stringify({
    meta: {
      version: 36,
      interval: 1,
      startTime: 4e12,
      product,
      presymbolicated: true,
      sampleUnits: { time: "ms", threadCPUDelta: "ns" },
      categories: CATEGORIES.map((name) => ({ name, color: "grey", subcategories: SUBCATEGORIES })),
      gyre: { losses, notes },
    },
    sources: table(["filename"], [[source]]),
    threads,
  });
}

module.exports = { Thread, geckoProfile, own, libc, wait, subject };
