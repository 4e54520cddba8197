// Prints the nanoseconds that a native allocation takes under 40 frames.
const rounds = 50000;

/** @type {(depth: number) => number} */
const descend = (depth) => {
  if (depth > 0) return descend(depth - 1);
  const start = process.hrtime.bigint();
  for (let i = 0; i < rounds; i++) new ArrayBuffer(1000);
  return Math.round(Number(process.hrtime.bigint() - start) / rounds);
};

console.log(descend(32));
