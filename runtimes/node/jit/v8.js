// What the JIT asks of V8 itself: its intrinsics, and its compiler flags.
'use strict';

const { setFlagsFromString } = require('node:v8');

// Bits of %GetOptimizationStatus, which are the same from V8 10.2 to 13.6.
const TURBOFAN = 1 << 6;
const QUEUED_FOR_TURBOFAN = (1 << 8) | (1 << 9) | (1 << 10);
const DEOPTIMIZED = 1 << 14;

// Node.js 24 runs hot loops in Maglev, a middle tier, and their functions then never show as hot. Node.js 18 lacks the flag.
if (parseInt(process.versions.node) >= 24) setFlagsFromString('--no-maglev');

// Baseline code is many times the size of its source, and comes out of the action's heap.
const MAX_EAGER_CHARACTERS = 4 * 1024 * 1024;
const CODE_BYTES_PER_CHARACTER = 8;

/**
 * The % syntax is allowed only while these compile, so that an action's code is parsed as stock would parse it.
 * @param {string} body
 * @returns {(value?: unknown) => any}
 */
function intrinsic(body) {
  setFlagsFromString('--allow-natives-syntax');
  const compiled = /** @type {(value?: unknown) => any} */ (new Function('x', body));
  setFlagsFromString('--no-allow-natives-syntax');
  return compiled;
}

const status = intrinsic('return %GetOptimizationStatus(x)');
const neverOptimize = intrinsic('%NeverOptimizeFunction(x)');
const optimizeOnNextCall = intrinsic('%PrepareFunctionForOptimization(x); %OptimizeFunctionOnNextCall(x)');
/** Waits for V8's background compiles, and installs them. */
const finishCompiles = intrinsic('%FinalizeOptimization()');
const isHoley = intrinsic('return %HasHoleyElements(x)');
const elementsKind = intrinsic('return %HasSmiElements(x) ? "smi" : %HasDoubleElements(x) ? "double" : "any"');

/** @param {Function} fn */
const isOptimized = (fn) => (status(fn) & TURBOFAN) !== 0;

/**
 * V8 goes by the amount of bytecode run and not by time, so its verdict is the same on a slow machine as on a fast one.
 * @param {Function} fn
 */
const isHot = (fn) => (status(fn) & (TURBOFAN | QUEUED_FOR_TURBOFAN | DEOPTIMIZED)) !== 0;

let eager = false;
const budgets = { own: MAX_EAGER_CHARACTERS, learned: MAX_EAGER_CHARACTERS };

/**
 * Has V8 compile every function of the next script to bytecode and baseline code, rather than each at its first call.
 * @param {string | null} source the script, or null to go back to lazy compiling
 * @param {boolean} [isLearned] such files have a budget of their own
 */
function compileEagerly(source, isLearned) {
  const budget = isLearned ? 'learned' : 'own';
  const wanted = source !== null && source.length <= budgets[budget];
  if (wanted) budgets[budget] -= source.length;
  if (wanted === eager) return;
  eager = wanted;
  setFlagsFromString(eager ? '--no-lazy' : '--lazy');
  setFlagsFromString(eager ? '--always-sparkplug' : '--no-always-sparkplug');
}

/**
 * @template T
 * @param {string} source
 * @param {() => T} compile
 */
function compileLearned(source, compile) {
  compileEagerly(source, true);
  try {
    return compile();
  } finally {
    compileEagerly(null);
  }
}

/** About how much memory the code of learned files takes. */
const learnedCodeBytes = () => (MAX_EAGER_CHARACTERS - budgets.learned) * CODE_BYTES_PER_CHARACTER;

module.exports = {
  compileEagerly,
  compileLearned,
  elementsKind,
  finishCompiles,
  isHoley,
  isHot,
  isOptimized,
  learnedCodeBytes,
  neverOptimize,
  optimizeOnNextCall,
};
