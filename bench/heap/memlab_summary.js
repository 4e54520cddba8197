// Has memlab do the work of `gyre heap summary`: read a snapshot, and work out dominators and retained sizes.
// It prints the retained size of the one LeakRegistry.
//
// usage: node memlab_summary.js FILE
"use strict";
const { analysis, config, utils } = require("@memlab/core");

/**
 * @param {string} file
 * @returns {Promise<void>}
 */
async function summarize(file) {
  config.muteConsole = true;
  const snapshot = await utils.getSnapshotFromFile(file, { buildNodeIdIndex: false, verbose: false });
  analysis.preparePathFinder(snapshot);
  snapshot.nodes.forEach((node) => {
    if (node.type === "object" && node.name === "LeakRegistry") console.log(node.retainedSize);
  });
}

summarize(process.argv[2]);
