// Opens a heap snapshot with the loader of Chrome DevTools, and prints what DevTools makes of it.
//
// usage: node devtools.mjs FILE [--own-sizes]
//
// DevTools adds the size of a hidden array to that of its only owner. --own-sizes leaves sizes as they are.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { build } from 'esbuild';

const [file, option] = process.argv.slice(2);
const require = createRequire(import.meta.url);

// The package is TypeScript, and lacks the list of languages that DevTools' own build would generate.
const noLanguages = {
  name: 'no-languages',
  setup(bundler) {
    bundler.onResolve({ filter: /\/locales\.js$/ }, () => ({ path: 'locales', namespace: 'generated' }));
    bundler.onLoad({ filter: /./, namespace: 'generated' }, () => ({
      contents: `export const LOCALES = ['en-US'], BUNDLED_LOCALES = LOCALES, DEFAULT_LOCALE = 'en-US',
                   REMOTE_FETCH_PATTERN = '', LOCAL_FETCH_PATTERN = '';`,
    }));
  },
};
const frontEnd = dirname(require.resolve('chrome-devtools-frontend/package.json'));
const bundle = await build({
  entryPoints: [`${frontEnd}/front_end/entrypoints/heap_snapshot_worker/heap_snapshot_worker.ts`],
  bundle: true,
  write: false,
  format: 'esm',
  platform: 'node',
  target: 'node18',
  plugins: [noLanguages],
});
Promise.withResolvers ??= () => {
  const parts = {};
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return parts;
};
const source = Buffer.from(bundle.outputFiles[0].contents).toString('base64');
const { HeapSnapshot, HeapSnapshotLoader } = await import(`data:text/javascript;base64,${source}`);
if (option === '--own-sizes') HeapSnapshot.JSHeapSnapshot.prototype.calculateShallowSizes = () => {};

const loader = new HeapSnapshotLoader.HeapSnapshotLoader();
loader.write(readFileSync(file, 'utf8'));
loader.close();
const channel = new MessageChannel();
new HeapSnapshot.SecondaryInitManager(channel.port2);
const snapshot = await loader.buildSnapshot(channel.port1);
channel.port1.close();

const classes = {};
for (const { name, count, maxRet, idxs } of Object.values(snapshot.aggregatesWithFilter({}))) {
  const retainers = [];
  for (const edges = snapshot.createNode(idxs[0]).retainers(); edges.hasNext() && retainers.length < 10; edges.next()) {
    retainers.push(`${edges.item().name()} in ${edges.item().node().name()}`);
  }
  classes[name] = { count, retained: maxRet, retainers };
}
const stacks = [];
if (snapshot.profile.snapshot.trace_function_count > 0) {
  for (let index = 0; index < snapshot.nodes.length; index += snapshot.nodeFieldCount) {
    const stack = snapshot.allocationStack(index);
    if (stack) stacks.push(stack.map((frame) => frame.functionName).join(' < '));
  }
}
console.log(JSON.stringify({ classes, stacks, retained: Array.from(snapshot.retainedSizes) }));
