// The size of the HTML report of a million samples, and how long Chromium takes to show it, beside a tiny page.
// The samples are random, in their stacks and in their CPU times, and so pack worse than real ones.
//
// usage: node bench/page/open_time.js [PROFILE...]      with gyre built in build/; other profiles are measured too
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { Chromium } = require("../../tests/page/chromium.js");
const { Thread, geckoProfile, own } = require("../../tests/page/gecko_profile.js");

const THREADS = 8;
const FUNCTIONS = 5000;
const ROUNDS = 5;

let seed = 1;
const randomBelow = (limit) => (seed = (seed * 48271) % 2147483647) % limit;

function randomThread(tid, samples, stackCount) {
  const thread = new Thread("worker", tid);
  const stacks = [thread.stack([own("main", 1, 2)])];
  for (let i = 1; i < stackCount; i++) {
    const func = randomBelow(FUNCTIONS);
    const frame = own(`app::Class${func}::method(int)`, 10 * func + 1, 10 * func + 2 + randomBelow(4));
    stacks.push(thread.stack([frame], stacks[i - 1 - randomBelow(Math.ceil(i / 2))]));
  }
  for (let i = 0; i < samples; i++) thread.sample(stacks[randomBelow(stackCount)], 950000 + randomBelow(100000));
  return thread;
}

async function medianSeconds(work) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    const start = performance.now();
    await work();
    times.push((performance.now() - start) / 1000);
  }
  return Number(times.sort((a, b) => a - b)[ROUNDS >> 1].toFixed(2));
}

async function measure(directory) {
  const profiles = process.argv.slice(2);
  for (const [samples, stacks] of [
    [1e6, 1e6],
    [1e6, 1e5],
    [THREADS, THREADS],
  ]) {
    const threads = Array.from({ length: THREADS }, (_, i) =>
      randomThread(100 + i, samples / THREADS, stacks / THREADS),
    );
    profiles.unshift(path.join(directory, `${samples} samples in ${stacks} stacks`));
    fs.writeFileSync(profiles[0], geckoProfile(threads));
  }
  const browser = await Chromium.start(directory);
  const page = path.join(directory, "page.html");
  const results = {};
  for (const profile of profiles) {
    const start = performance.now();
    execFileSync(path.join(__dirname, "../../build/bin/gyre"), ["report", profile, "-o", page]);
    results[path.basename(profile)] = {
      "write, s": Number(((performance.now() - start) / 1000).toFixed(2)),
      MB: Number((fs.statSync(page).size / 1e6).toFixed(2)),
      "open, s": await medianSeconds(() => browser.open(page)),
      "own code on or off, s": await medianSeconds(() => browser.press("o")),
    };
  }
  await browser.stop();
  console.table(results);
}

const directory = fs.mkdtempSync(path.join(os.tmpdir(), "gyre-page-"));
measure(directory).finally(() => fs.rmSync(directory, { recursive: true, maxRetries: 10 }));
