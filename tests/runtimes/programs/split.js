// Spends known CPU times in three functions, and then sleeps. Given an argument, it first waits for a line.
const { readSync } = require('node:fs');

let result = 0;

function cpuTime() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

function mix() {
  for (let i = 0; i < 200000; i++) result = (result * 31 + 7) % 1000003;
}

function burn(milliseconds) {
  for (const end = cpuTime() + milliseconds; cpuTime() < end; ) mix();
}

function parse() {
  burn(600);
}

const compute = () => burn(400);

class Job {
  render() {
    burn(200);
  }
}

function nap() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
}

console.log('ready');
if (process.argv.length > 2) readSync(0, Buffer.alloc(1));
parse();
compute();
new Job().render();
nap();
