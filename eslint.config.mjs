import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["profiler/**"], languageOptions: { sourceType: "module", globals: globals.browser } },
  { files: ["tests/**", "bench/**"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
  // These tests hand some of their functions to a browser.
  { files: ["tests/page/**"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { sourceType: "module" } },
];
