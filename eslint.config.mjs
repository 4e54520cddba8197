import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["profiler/**"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["tests/**", "bench/**"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
  { files: ["**/*.mjs"], languageOptions: { sourceType: "module" } },
];
