// Runs the entry point on the user's warm-up input. However that goes wrong, the user is told and loading goes on.
'use strict';

const { warn } = require('./logs.js');
const { callWithin } = require('./time.js');

const { setTimeout, clearTimeout } = globalThis;

// For all the inputs together. It stretches under emulation, but stays within what the agent allows for a snapshot.
const LIMIT_MS = 60_000;
const MAX_LIMIT_MS = 240_000;

/**
 * @param {import('./activations.js').Entry} entry
 * @param {unknown} parameters
 * @param {number} limitMs
 */
async function runOnce(entry, parameters, limitMs) {
  /** @type {(reason: unknown) => void} */
  let fail = () => {};
  const failure = new Promise((_, reject) => (fail = reject));
  const timer = setTimeout(fail, limitMs, `it was still running after ${Math.round(limitMs / 1000)} s`);
  const { exit } = process;
  process.on('uncaughtException', fail);
  process.exit = (code) => {
    // A module loaded during the warm-up may have saved this function.
    if (process.exit === exit) exit(code);
    throw new Error(`process.exit(${code ?? ''}) was called`);
  };
  try {
    const result = await Promise.race([callWithin(limitMs, () => entry(parameters)), failure]);
    if (result instanceof Object && 'error' in result) throw result.error;
  } finally {
    process.exit = exit;
    process.off('uncaughtException', fail);
    clearTimeout(timer);
  }
}

/**
 * @param {import('./activations.js').Entry} entry
 * @param {unknown[]} inputs
 * @param {number} slowdown
 * @param {() => void} afterEach
 */
async function warmUp(entry, inputs, slowdown, afterEach) {
  const deadline = performance.now() + Math.min(MAX_LIMIT_MS, LIMIT_MS * slowdown);
  for (const [index, parameters] of inputs.entries()) {
    const left = deadline - performance.now();
    try {
      if (left <= 0) throw 'earlier ones used up the time';
      await runOnce(entry, parameters ?? {}, left);
    } catch (error) {
      warn(`warm-up ${index + 1} of ${inputs.length} failed:`, error);
    }
    afterEach();
  }
}

module.exports = { warmUp };
