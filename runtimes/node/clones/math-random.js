// A Math.random that can be reseeded, for the main context and every vm context. V8's own has no way to be.
'use strict';

const { randomFillSync } = require('node:crypto');
const vm = require('node:vm');
const { note, tracing } = require('./draws.js');

// Fields rather than a typed array: code that reads one is deoptimised when any ArrayBuffer is first detached.
const state = { a: 0, b: 0, c: 0, counter: 0 };
const seed = new Int32Array(4);

/** One step of the SFC32 generator. */
function next() {
  const { a, b, c, counter } = state;
  const drawn = (a + b + counter) | 0;
  state.a = b ^ (b >>> 9);
  state.b = (c + (c << 3)) | 0;
  state.c = (((c << 21) | (c >>> 11)) + drawn) | 0;
  state.counter = (counter + 1) | 0;
  return drawn;
}

// A method, because like the original it is then no constructor.
const { random } = {
  random() {
    const value = ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
    if (tracing.left > 0) {
      tracing.left--;
      note(random, value);
    }
    return value;
  },
};

function reseed() {
  randomFillSync(seed);
  state.a = seed[0];
  state.b = seed[1];
  state.c = seed[2];
  state.counter = seed[3];
}

function coverContexts() {
  // The function is made inside the context, so that a sandbox gains no path to the outer realm.
  const installer = new vm.Script('(draw) => { Math.random = { random() { return draw(); } }.random; }');
  const { createContext } = vm;
  const { runInContext } = vm.Script.prototype;
  const covered = new WeakSet();

  /** @param {vm.Context} context */
  function cover(context) {
    if (covered.has(context)) return context;
    covered.add(context);
    // A Math that the user supplies hides the context's own, and is theirs to keep.
    if (!Object.hasOwn(context, 'Math') || context.globalThis === context) runInContext.call(installer, context)(random);
    return context;
  }

  vm.createContext = (...args) => cover(createContext(...args));
  // runInNewContext makes its context privately, and then comes through here.
  vm.Script.prototype.runInContext = function (/** @type {vm.Context} */ context, /** @type {vm.RunningScriptOptions=} */ options) {
    if (vm.isContext(context)) cover(context);
    return runInContext.call(this, context, options);
  };
}

/** Call before any of the action's code loads, so that the references it saves are to the replacement. */
function install() {
  reseed();
  Math.random = random;
  coverContexts();
}

module.exports = { install, reseed };
