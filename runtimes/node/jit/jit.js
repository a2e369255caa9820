// The JIT step, from an action's profile and warm-up input to the list of what its snapshot holds compiled.
'use strict';

const draws = require('../clones/draws.js');
const { warmUp } = require('../warmup.js');
const { parseSignature } = require('./signature.js');
const { train } = require('./trainer.js');
const v8 = require('./v8.js');

const { gc } = globalThis;

/** @typedef {import('./functions.js').Functions} Functions */
/** @typedef {import('./functions.js').Tracked} Tracked */

/**
 * @param {Functions} functions
 * @param {Function} main
 * @param {any[]} profile untrusted
 */
function wantedBy(functions, main, profile) {
  /** @type {Map<Tracked, string[]>} */
  const wanted = new Map();
  for (const entry of profile) {
    const tracked = functions.all.find(({ label }) => label === entry?.function);
    if (!tracked?.pure || !tracked.probed || !parseSignature(entry.signature, functions.names)) continue;
    tracked.hot = true;
    tracked.signatures.add(entry.signature);
    // The annotator cannot always tell which function is the entry point.
    if (functions.withHelpers(tracked).some((member) => functions.valueOf(member) === main)) continue;
    wanted.set(tracked, [...new Set(wanted.get(tracked)).add(entry.signature)]);
  }
  return wanted;
}

/**
 * Compiles what the warm-up ran, pure or not, on the feedback of those real calls.
 * @param {Functions} functions
 */
function compileCalled(functions) {
  v8.finishCompiles();
  for (const tracked of functions.all) {
    const fn = tracked.called && tracked.stoppable && functions.valueOf(tracked);
    if (!fn || v8.isOptimized(fn)) continue;
    v8.optimizeOnNextCall(fn);
    functions.enter(tracked, fn);
  }
}

/**
 * Node.js 18 keeps no sign that a loop was hot if its function has been called only once.
 * @param {Functions} functions
 * @param {Function} main
 */
function primeLoops(functions, main) {
  for (const tracked of functions.all) {
    const fn = tracked.pure && tracked.loops && tracked.stoppable && functions.valueOf(tracked);
    if (fn && fn !== main && !v8.isHot(fn)) functions.enter(tracked, fn);
  }
}

/**
 * @param {Functions} functions
 * @param {import('../loader.js').Action} action
 * @param {{warmup?: unknown[], profile?: unknown[]}} request
 * @param {number} slowdown
 * @param {() => Promise<void>} afterWarmUp for work that would undo optimised code
 * @returns {Promise<number>} the memory that compiling took, in bytes
 */
async function jit(functions, action, { warmup, profile }, slowdown, afterWarmUp) {
  functions.watch(true);
  await warmUp(action.entry, warmup ?? [], slowdown, () => functions.watch(true));
  functions.watch(false);
  await afterWarmUp();
  const wanted = wantedBy(functions, action.main, [...(profile ?? []), ...functions.takeProfile()]);
  for (const tracked of wanted.keys()) functions.stopCounting(tracked);
  // Before compiling and not after, as a collection drops the optimised code of closures that are not in use.
  gc?.();
  const before = process.memoryUsage.rss();
  draws.unseen(() => train(functions, wanted, slowdown));
  compileCalled(functions);
  // Being compiled makes them look hot, and reporting them would have this snapshot made again for nothing.
  functions.takeProfile();
  primeLoops(functions, action.main);
  return Math.max(0, process.memoryUsage.rss() - before);
}

/**
 * The names of the functions that V8 says TurboFan has.
 * @param {Functions} functions
 */
function compiled(functions) {
  v8.finishCompiles();
  const optimized = functions.all.filter((tracked) => {
    const fn = functions.valueOf(tracked);
    return fn && v8.isOptimized(fn);
  });
  return optimized.map(({ label }) => label);
}

module.exports = { compiled, jit };
