// Drives the HTML report and the SVG in Chromium, with a mouse and a keyboard.
//
// usage: node page_test.js BUILD_DIRECTORY
const assert = require("node:assert/strict");
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, afterEach, before, describe, it } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { fileURLToPath } = require("node:url");
const { Chromium } = require("./chromium.js");
const { Thread, geckoProfile, own, libc, wait, subject } = require("./gecko_profile.js");

const build = path.resolve(process.argv[2]);
const directory = fs.mkdtempSync(path.join(os.tmpdir(), "gyre-page-"));
const pathOf = (name) => path.join(directory, name);
let browser;

function attempt(words, env = {}) {
  const options = { cwd: directory, encoding: "utf8", env: { PATH: process.env.PATH, TMPDIR: directory, ...env } };
  return spawnSync(path.join(build, "bin/gyre"), words, options);
}

function gyre(...words) {
  const { status, stdout, stderr } = attempt(words);
  assert.equal(status, 0, stderr);
  return stdout;
}

async function open(profile, flags = [], output = "page.html") {
  fs.writeFileSync(pathOf("profile"), profile);
  gyre("report", "profile", "-o", output, ...flags);
  await browser.open(pathOf(output));
}

const main = own("main", 1, 3);
const parse = (line) => own("parse", 10, line);
const render = own("render", 20, 21);

// The main thread parses for 400 ms, renders for 200 and waits for a lock for 400, which the worker holds meanwhile.
function shop() {
  const lines = Array.from({ length: 300 }, (_, index) => `text of line ${index + 1}`);
  fs.writeFileSync(pathOf("app.cpp"), lines.join("\r\n"));
  const sort = own("sort", 30, 31);
  const worker = new Thread("worker", 101)
    .samples([own("serve", 40, 41), subject("queue", "Idle"), wait("sys_read", "I/O")], 600)
    .samples([own("serve", 40, 42), sort], 400);
  const first = new Thread("app")
    .samples([main, parse(12)], 100)
    .samples([main, parse(13), libc("memcpy")], 300)
    .samples([main, render], 200)
    .samples([main, render, libc("pthread_mutex_lock"), subject("g_lock", "Lock"), wait("sys_futex", "Lock")], 400)
    .hold("g_lock", worker, [own("serve", 40, 42), sort], 600, 1000)
    .span("request", 100, 150)
    .span("request", 500, 800)
    .allocation([main, parse(12), libc("malloc")], 50, 4096, 16)
    .allocation([main, render, libc("malloc")], 450, 1024, 32)
    .allocation([main, render], 500, -4096, 16);
  return geckoProfile([first, worker], { source: pathOf("app.cpp"), losses: { ringLapped: 7 }, notes: ["A note."] });
}

const total = () => browser.text("#total");
// Each as "name self total".
const functions = async () => (await browser.rows("#panel")).map((row) => `${row[4]} ${row[0]} ${row[2]}`);
// Each as its name and its percentage of the width.
const boxes = () =>
  browser.run(() =>
    Array.from(document.querySelectorAll("#boxes > svg"), (box) => {
      return `${box.querySelector("title").textContent.split(" (")[0]}=${Math.round(parseFloat(box.getAttribute("width")))}`;
    }).join(" "),
  );
const focused = () => browser.run(() => document.activeElement.id || document.activeElement.textContent);

function inWords(nanoseconds) {
  const milliseconds = nanoseconds / 1e6;
  if (milliseconds > 0 && milliseconds < 0.1) return `${Number((nanoseconds / 1e3).toPrecision(3))} µs`;
  return `${milliseconds >= 100 ? milliseconds.toFixed(0) : Number(milliseconds.toPrecision(3))} ms`;
}

async function expectFiguresOfReport(file, ...flags) {
  const report = JSON.parse(gyre("report", file, "--json", ...flags));
  assert.ok(report.total > 0);
  assert.equal((await total()).split(" of ")[0], inWords(report.total));
  const shown = await browser.run(() =>
    Array.from(document.querySelectorAll("#panel tbody tr"), ({ cells }) => {
      return `${cells[4].firstChild.title} ${cells[0].textContent} ${cells[2].textContent}`;
    }),
  );
  const expected = report.functions.map(({ name, self, total }) => `${name} ${inWords(self)} ${inWords(total)}`);
  assert.equal(shown.length, Math.min(expected.length, 100));
  assert.deepEqual(
    shown.filter((row) => !expected.includes(row)),
    [],
  );
}

describe("the page", () => {
  before(async () => (browser = await Chromium.start(directory)));
  after(async () => {
    await browser.stop();
    fs.rmSync(directory, { recursive: true, maxRetries: 10 });
  });
  afterEach(() => {
    assert.deepEqual(browser.errors, []);
    assert.equal(browser.requests.filter((url) => !url.startsWith("data:")).length, 1, "no request but for the file");
  });

  it("opens with the CPU time of the user's code, and its hottest line", async () => {
    await open(shop());
    assert.equal(await total(), "1000 ms of CPU time");
    assert.equal(await boxes(), "all=100 main=60 parse=40 render=20 serve=40 sort=40");
    assert.deepEqual(await browser.texts("#legend li"), ["Application"]);
    assert.deepEqual(await browser.texts("#source .marked td"), ["300 ms", "300 ms", "13", "text of line 13"]);
    await expectFiguresOfReport("profile", "-m", "cpu", "--own");
    await browser.click(".toggle", "Own code");
    assert.deepEqual(await browser.texts("#legend li"), ["Application", "Library"]);
    await expectFiguresOfReport("profile", "-m", "cpu");
    await browser.click(".toggle", "Callers");
    assert.match(await boxes(), /^all=100 memcpy=30 parse=30 main=30 parse=10 main=10 render=20/);
  });

  it("follows a dragged range, and picked threads", async () => {
    await open(shop());
    await browser.drag("#range-area", 0.7, 0.35);
    const [, from, to] = /from ([\d.]+) to ([\d.]+) ms$/.exec(await total());
    assert.ok(Math.abs(from - 350) < 3 && Math.abs(to - 700) < 3, `${from} to ${to}`);
    const flags = ["-m", "cpu", "--own", "--from", `${from}ms`, "--to", `${to}ms`];
    await expectFiguresOfReport("profile", ...flags);
    await browser.click(".track button", "worker");
    assert.equal(await boxes(), "all=100 serve=100 sort=100");
    await expectFiguresOfReport("profile", ...flags, "--thread", "worker");
    await browser.click(".track button", "app", "Ctrl");
    await browser.click("#zoom-range");
    await browser.drag("#range-area", 0.2, 0.6);
    assert.equal(await boxes(), "all=100 main=100 render=100");
    await browser.click("#show-all");
    assert.equal(await total(), "1000 ms of CPU time");
  });

  it("switches the metric", async () => {
    await open(shop());
    const expected = {
      Waits: ["400 ms of waits, apart from those for work", "render 400 ms 400 ms"],
      Allocated: ["5.0 KiB allocated", "parse 4.0 KiB 4.0 KiB"],
      Live: ["1.0 KiB live at the end", "render 1.0 KiB 1.0 KiB"],
      Peak: ["5.0 KiB live at the peak", "parse 4.0 KiB 4.0 KiB"],
      Wall: ["2000 ms of wall time", "render 600 ms 600 ms"],
    };
    for (const [metric, [sum, row]] of Object.entries(expected)) {
      await browser.click("#metrics label", metric);
      assert.equal(await total(), sum);
      assert.ok((await functions()).includes(row), metric);
    }
    await open(shop(), ["--metric", "alloc-count", "--thread", "app"]);
    assert.equal(await total(), "2 blocks allocated");
  });

  it("searches, zooms and opens a source", async () => {
    await open(shop());
    await browser.press("/", ..."PAR");
    assert.equal(await browser.text("#matched"), "Matched: 400 ms, 40.0%");
    assert.deepEqual(await browser.texts("#boxes .match text"), ["parse"]);
    assert.deepEqual(await functions(), ["parse 400 ms 400 ms"]);
    await browser.press("Escape", "/", ..."memc");
    assert.match(await browser.text("#matched"), /^No match in own code/);
    await browser.press("Escape");
    await browser.click("#boxes > svg", "main");
    assert.equal(await boxes(), "all=100 main=100 parse=67 render=33");
    assert.deepEqual(await browser.texts("#source .marked td"), ["", "600 ms", "3", "text of line 3"]);
    await browser.click("#panel button", "sort");
    assert.deepEqual(await browser.texts("#source .marked td"), ["400 ms", "400 ms", "31", "text of line 31"]);
  });

  it("says why it has no source, and finds one under --source-dir", async () => {
    const profile = shop();
    await open(profile, ["--no-source"]);
    assert.match(await browser.text("#source"), /^This page was made without sources(?!.*text of line)/);
    fs.mkdirSync(pathOf("moved"));
    fs.renameSync(pathOf("app.cpp"), pathOf("moved/app.cpp"));
    await open(profile);
    assert.match(await browser.text("#source"), /^No source: .*app\.cpp.*300 ms300 ms13/);
    await open(profile, ["--source-dir", "moved"]);
    assert.match(await browser.text("#source .marked"), /text of line 13$/);
  });

  it("has the tables of the text report", async () => {
    await open(shop());
    const tab = async (name) => {
      await browser.click(".tab", name);
      return (await browser.rows("#panel")).map((row) => row.join("|"));
    };
    assert.deepEqual((await tab("Lines")).slice(0, 2), [
      "400 ms|40.0%|app.cpp:31|sort",
      "300 ms|30.0%|app.cpp:13|parse",
    ]);
    const { waits } = JSON.parse(gyre("report", "profile", "--json"));
    const rows = waits.map((one) =>
      [`${one.ms} ms`, one.kind, one.thread, one.caller, one.function, one.for].join("|"),
    );
    assert.deepEqual(await tab("Waits"), rows.reverse());
    assert.deepEqual(await tab("Locks"), ["400 ms|100.0%|held in|sortserve", "400 ms|100.0%|waited in|rendermain"]);
    assert.match((await tab("Processes"))[0], /^1000 ms\|100.0%\|.*\|100\|\|app$/);
    await tab("Losses");
    assert.match(await browser.text("#panel"), /^Losses7 .*overwritten.*NotesA note\.$/);
    assert.equal((await tab("Spans"))[1], "300 ms|499.5 ms|request|app|lock 67%, running 33%");
    await browser.click("#panel button", "request");
    assert.equal(await total(), "301 ms of wall time, from 499 to 800 ms, in app");
  });

  it("works by keyboard alone", async () => {
    await open(shop());
    const tabTo = async (name) => {
      for (let presses = 0; !(await focused()).startsWith(name); presses++) {
        assert.ok(presses < 20, `Tab does not reach ${name}`);
        await browser.press("Tab");
      }
    };
    await browser.press("3", "o");
    await tabTo("All threads");
    await browser.press("ArrowDown", "Enter", "Tab", "ArrowRight", "ArrowRight", "ArrowRight", "Shift+ArrowRight");
    assert.equal(await total(), "150 ms of wall time, from 100 to 250 ms, in app");
    await tabTo("boxes");
    await browser.press("ArrowDown", "ArrowDown", "ArrowDown");
    assert.equal(await browser.text("#details"), "memcpy150 ms, 100.0%, in libc.so.6");
    await browser.press("Escape", "Home", "ArrowDown", "ArrowRight", "Enter");
    assert.match(await boxes(), /^all=100 serve=100 /);
    await browser.press("Escape", "1", "o");
    await tabTo("Functions");
    await browser.press("ArrowRight", "Tab", "ArrowDown", "ArrowDown", "Enter");
    assert.equal(await browser.text("#source-title"), "render");
  });

  it("has both colour schemes, in its charts too", async () => {
    await open(shop());
    const colors = () =>
      browser.run(() => [
        getComputedStyle(document.querySelector(".card")).backgroundColor,
        document.querySelector(".track.thread canvas").getContext("2d").getImageData(20, 10, 1, 1).data.join(),
      ]);
    assert.deepEqual(await colors(), ["rgb(255, 255, 255)", "238,174,28,255"]);
    await browser.setColorScheme("dark");
    assert.deepEqual(await colors(), ["rgb(26, 30, 36)", "227,179,65,255"]);
    await browser.setColorScheme("light");
  });

  it("keeps names as text", async () => {
    const name = '</script><img src=x onerror="throw 1"><!-- /* DATA */ \\n &amp; \u202e\x1b';
    const shown = name.replace("\u202e\x1b", "\\u202e\\x1b");
    fs.writeFileSync(pathOf("<b>.cpp"), `${name}\n`);
    const thread = new Thread(name).samples([own(name, 1, 1)], 5).span(name, 1, 2);
    thread.samples([own(name, 1, 1), subject(name, "Lock"), wait(name, "Lock")], 5);
    await open(geckoProfile([thread], { product: name, source: pathOf("<b>.cpp"), notes: [name] }));
    for (const selector of ["#title", ".track .name", "#source td.code", "#panel td button"]) {
      assert.equal(await browser.text(selector), shown, selector);
    }
    assert.deepEqual(await browser.texts("#boxes text"), ["all", shown]);
    for (const tab of await browser.texts(".tab")) {
      await browser.click(".tab", tab);
      assert.ok((await browser.text("#panel")).includes(shown), tab);
      assert.deepEqual(await browser.texts("img, b"), []);
    }
  });

  it("opens a deep graph at its root, as does the SVG", async () => {
    const frames = Array.from({ length: 1000 }, (_, depth) => own(`f${depth}`, 1, 1));
    const profile = geckoProfile([new Thread("app").samples([...frames, ...Array(50).fill(render)], 3)]);
    const isInView = (start) =>
      browser.run((start) => {
        const box = [...document.querySelectorAll("#boxes > svg")].find(({ textContent }) =>
          textContent.startsWith(start),
        );
        const { x, y } = box?.querySelector("rect").getBoundingClientRect() ?? { x: 0, y: 0 };
        return document.elementFromPoint(x + 5, y + 5)?.parentElement === box;
      }, start);
    for (const output of ["graph.svg", "page.html"]) {
      await open(profile, [], output);
      assert.deepEqual([await isInView("all"), await isInView("f0 "), await isInView("render")], [true, true, false]);
      assert.match(await browser.text("#legend"), /^Application$/);
    }
    await browser.run(() => (document.querySelector("#flame-scroller").scrollTop = 1e6));
    await browser.settle();
    assert.ok(await isInView("render ×50"));
  });

  it("shares zoom, search and keys with the SVG", async () => {
    const stack = (...names) => ["main", ...names].map((name) => own(name, 1, 1));
    const thread = new Thread("app")
      .samples(stack("operator<<"), 2)
      .samples(stack("operator<<", "</script><script>"), 2)
      .samples(stack("</script>", "]]>&\uffff", "</script>"), 6);
    await open(geckoProfile([thread]), [], "graph.svg");
    const all = "all=100 main=100 </script>=60 ]]>&\ufffd=60 </script>=60 operator<<=40 </script><script>=20";
    assert.equal(await boxes(), all);
    await browser.click("#boxes > svg", "operator<<");
    assert.equal(await boxes(), "all=100 main=100 operator<<=100 </script><script>=50");
    await browser.press("ArrowUp");
    assert.match(await browser.text("#details"), /^<\/script><script> \(2 ms, 20.0%/);
    await browser.press("Escape");
    assert.equal(await boxes(), all);
    await browser.press("/", ..."</SCRIPT");
    assert.equal(await browser.text("#matched"), "Matched: 80.0%");
    assert.equal((await browser.texts(".match")).length, 3);
    assert.equal((await browser.texts("script")).length, 1);
  });

  it("has a track for each of hundreds of processes", async () => {
    const threads = Array.from({ length: 450 }, (_, i) =>
      new Thread(`job${i}`, 100 + i, 100 + i).samples([main], i < 449 ? 2 : 1),
    );
    await open(geckoProfile(threads));
    await browser.click("#tracks > button", "51 more");
    await browser.click(".track button", "job449");
    assert.equal(await total(), "1 ms of CPU time, in job449");
  });

  it("shows an empty profile, and those with no timeline", async () => {
    await open(geckoProfile([new Thread("app")]));
    assert.equal(await browser.text("#alerts"), "This profile has no samples.");
    await open("main;parse 30\nmain;render 10\n");
    assert.equal(await total(), "40 samples");
    assert.equal(await boxes(), "all=100 main=100 parse=75 render=25");
    await open(shop());
    gyre("report", "profile", "-m", "cpu", "-o", "cpu.pb.gz");
    await open(fs.readFileSync(pathOf("cpu.pb.gz")));
    assert.equal((await browser.boundsOf("#range-area")).width, 0);
    await expectFiguresOfReport("profile", "-m", "cpu", "--own");
  });

  it("is what gyre record leaves for a name in .html", async () => {
    gyre("record", "-o", "demo.html", "--", path.join(build, "examples/slow_lock_server"), "60");
    await browser.open(pathOf("demo.html"));
    assert.ok((await functions()).some((row) => row.startsWith("shop::Catalog::rank_best_sellers()")));
    await browser.press("/", ..."rank_best");
    assert.match(await browser.text("#source .marked"), /std::ranges::sort/);
    await browser.press("Escape");
    await expectFiguresOfReport("demo.html.json.gz", "-m", "cpu", "--own");
    await browser.press("o");
    await expectFiguresOfReport("demo.html.json.gz", "-m", "cpu");
    assert.equal(attempt(["record", "-o", "exit.html", "--", "sh", "-c", "exit 7"]).status, 7);
    assert.match(attempt(["record", "-o", "a.html", "--rotate", "1s", "--", "true"]).stderr, /--rotate.*a\.html/);
  });

  it("is what gyre view --offline opens", async () => {
    fs.writeFileSync(pathOf("profile"), shop());
    fs.mkdirSync(pathOf("a #b"));
    fs.writeFileSync(pathOf("viewer"), '#!/bin/sh\necho "$1" >url.new && mv url.new url\n', { mode: 0o755 });
    const { stdout } = attempt(["view", "--offline", "profile"], { BROWSER: pathOf("viewer"), TMPDIR: pathOf("a #b") });
    for (let tries = 0; !fs.existsSync(pathOf("url")) && tries < 600; tries++) await sleep(50);
    const url = fs.readFileSync(pathOf("url"), "utf8");
    assert.ok(stdout.includes(url));
    await browser.open(fileURLToPath(url.trim()));
    assert.equal(await total(), "1000 ms of CPU time");
    assert.equal(attempt(["view", "--offline", "absent"], { TMPDIR: pathOf("a #b") }).status, 2);
    assert.equal(fs.readdirSync(pathOf("a #b")).length, 1, "a failure leaves no file");
    assert.match(attempt(["view", "--offline", "--port", "1", "profile"]).stderr, /--port/);
  });
});
