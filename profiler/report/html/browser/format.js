// Figures in words, as selection/metric.cpp has them for the text report.

/** @param {number} milliseconds */
export function formatTime(milliseconds) {
  if (milliseconds >= 100000) return `${(milliseconds / 1000).toFixed(1)} s`;
  if (milliseconds >= 100 || milliseconds === 0) return `${milliseconds.toFixed(0)} ms`;
  if (milliseconds >= 0.1) return `${Number(milliseconds.toPrecision(3))} ms`;
  return `${Number((milliseconds * 1000).toPrecision(3))} µs`;
}

/** @param {number} bytes */
function formatBytes(bytes) {
  if (bytes < 1024) return `${bytes.toFixed(0)} B`;
  let prefix = 0;
  for (bytes /= 1024; bytes >= 1023.95 && prefix < 5; bytes /= 1024) prefix++;
  return `${bytes.toFixed(1)} ${"KMGTPE"[prefix]}iB`;
}

/**
 * @param {number} value
 * @param {string} unit
 */
export function formatValue(value, unit) {
  if (unit === "nanoseconds") return formatTime(value / 1e6);
  return unit === "bytes" ? formatBytes(value) : value.toFixed(0);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatPercent(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/**
 * @param {number} count
 * @param {string} thing
 */
export function countText(count, thing) {
  return `${count} ${thing}${count === 1 ? "" : thing.endsWith("s") ? "es" : "s"}`;
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
