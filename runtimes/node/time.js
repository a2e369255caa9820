// Time limits for code that may never return, and how slow this machine is.
'use strict';

const vm = require('node:vm');

const caller = new vm.Script('call()');
const callerContext = vm.createContext({ call: null });
const { runInContext } = vm.Script.prototype;

// What the loop in measureSlowdown() takes on a current server core.
const REFERENCE_MS = 1;
const SLOWEST = 30;

/**
 * Calls `call`, and stops it with an ERR_SCRIPT_EXECUTION_TIMEOUT error if it has not returned in time.
 * @template T
 * @param {number} limitMs
 * @param {() => T} call
 * @returns {T}
 */
function callWithin(limitMs, call) {
  callerContext.call = call;
  try {
    return runInContext.call(caller, callerContext, { timeout: Math.max(1, Math.ceil(limitMs)), displayErrors: false });
  } finally {
    callerContext.call = null;
  }
}

/** Measures the factor by which to stretch a time limit: about 1 on hardware, and tens under emulation. */
function measureSlowdown() {
  let best = Infinity;
  for (let round = 0; round < 5; round++) {
    const start = performance.now();
    JSON.parse(JSON.stringify(Array.from({ length: 2500 }, (_, i) => ({ half: i / 2 }))));
    best = Math.min(best, performance.now() - start);
  }
  return Math.min(SLOWEST, Math.max(1, best / REFERENCE_MS));
}

module.exports = { callWithin, measureSlowdown };
