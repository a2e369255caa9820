// The global `__fireworks`, through which rewritten code calls the launcher.
'use strict';

const { steps } = require('../../annotator/node/handler.js');
const { neverOptimize } = require('./jit/v8.js');

/** The launcher's side. */
const bridge = {
  /** @type {Record<string, () => unknown>} getters for the entry file's top-level entry point and hooks */
  topLevel: {},
  /** The entry file's own, unless it returned before reaching them. */
  steps,
  /** @type {import('./jit/functions.js').Functions | null} */
  functions: null,
  beforeModules() {},
  /** @type {any[]} what the inspector has found, which it can hand over only through a global */
  carried: [],
};

// Frozen, because optimised code depends on its shape.
const api = Object.freeze({
  /** @type {(topLevel: typeof bridge.topLevel, steps: typeof bridge.steps) => void} */
  handler: (topLevel, steps) => void Object.assign(bridge, { topLevel, steps }),
  /** @type {import('./jit/functions.js').Functions['define']} */
  define: (id, get, getters) => bridge.functions?.define(id, get, getters),
  /** @type {(id: number, ...args: unknown[]) => void} */
  see: (id, ...args) => bridge.functions?.see(id, args),
  beforeModules: () => bridge.beforeModules(),
  carry: (/** @type {unknown} */ found) => void bridge.carried.push(found),
});

// Inlined, it would take its caller's optimised code with it whenever it met a new type. V8 wants it compiled first.
api.see(-1);
neverOptimize(api.see);
Object.defineProperty(globalThis, '__fireworks', { value: api });

module.exports = { bridge };
