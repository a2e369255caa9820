// Traces each draw of a random value before the snapshot to its package and line, and judges whether it may be kept.
'use strict';

const path = require('node:path');
const { originOf } = require('./origins.js');
const repairs = require('./repairs.js');

// Tracing makes Math.random a thousand times slower, so a simulation in a warm-up is followed only this far.
const MAX_TRACED = 10_000;
const MAX_FRAMES = 30;
const MAX_LINES = 20;
const LAUNCHER = path.dirname(__dirname) + path.sep;

// `left` counts for Math.random alone. It is 0 whenever `on` is false.
const tracing = { on: false, left: 0 };
/** @type {Map<string, string | undefined>} the package, if any, of each line that may have kept a value */
const keepers = new Map();
/** @type {Set<() => unknown>} */
const repairSteps = new Set();
/** @type {Set<NodeJS.CallSite[]>} the callers of each draw whose callback is still to come */
const unfinished = new Set();

/**
 * @param {Function} callee
 * @returns {NodeJS.CallSite[]}
 */
function callersOf(callee) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = MAX_FRAMES;
    /** @type {any} */
    const holder = {};
    Error.captureStackTrace(holder, callee);
    // While V8 formats another stack it gives only text. Source-map readers draw there, to sort.
    return Array.isArray(holder.stack) ? holder.stack : [];
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/**
 * Records the innermost caller that may keep the value, if any may.
 * @param {NodeJS.CallSite[]} callers
 * @param {unknown} value
 */
function judge(callers, value) {
  for (const site of callers) {
    const source = site.getFileName() ?? '';
    // The top level of a module hands nothing to the one that loads it, and fetch keeps nothing.
    if (/^node:internal\/(modules|deps)\//.test(source)) return;
    if (!/^(\/|file:)/.test(source) || source.startsWith(LAUNCHER)) continue;
    const { place, name, verdict = 'keeps' } = originOf(source);
    const outcome = verdict in repairs ? repairs[verdict]({ value, receiver: site.getThis() }) : verdict;
    if (outcome === 'passes') continue;
    if (typeof outcome === 'function') repairSteps.add(outcome);
    else if (outcome !== 'harmless') keepers.set(`${place}:${site.getLineNumber()}`, name);
    return;
  }
}

/**
 * Notes that the caller of `callee` has drawn a value.
 * @param {Function} callee
 * @param {unknown} [value]
 */
function note(callee, value) {
  if (tracing.on) judge(callersOf(callee), value);
}

/**
 * Makes each call of a method count as a draw.
 * @param {any} owner
 * @param {string} name
 * @param {(callers: NodeJS.CallSite[], buffer: any) => void} [onFill] for a method that fills its first argument
 */
function trace(owner, name, onFill) {
  const original = owner[name];
  const traced = {
    [name](/** @type {unknown[]} */ ...args) {
      if (!tracing.on) return original.apply(this, args);
      const callers = callersOf(traced);
      const callback = args.at(-1);
      let finished = false;
      if (typeof callback === 'function') {
        args[args.length - 1] = (/** @type {unknown[]} */ ...outcome) => {
          finished = true;
          unfinished.delete(callers);
          if (tracing.on) judge(callers, outcome[1]);
          return callback(...outcome);
        };
      }
      const result = original.apply(this, args);
      if (typeof callback !== 'function') judge(callers, result);
      else if (!finished) unfinished.add(callers);
      onFill?.(callers, args[0]);
      return result;
    },
  }[name];
  // util.promisify reads one of these.
  for (const symbol of Object.getOwnPropertySymbols(original)) Object.defineProperty(traced, symbol, { value: original[symbol] });
  owner[name] = traced;
}

function watch() {
  Object.assign(tracing, { on: true, left: MAX_TRACED });
}

/**
 * Runs code whose draws are thrown away.
 * @param {() => void} run
 */
function unseen(run) {
  const saved = { ...tracing };
  Object.assign(tracing, { on: false, left: 0 });
  run();
  Object.assign(tracing, saved);
}

/**
 * @param {string[]} lines
 * @param {boolean} gaveUp
 */
function warningOf(lines, gaveUp) {
  const places = lines.slice(0, MAX_LINES);
  if (lines.length > MAX_LINES) places.push(`${lines.length - MAX_LINES} more lines`);
  if (gaveUp) places.push(`any line that called Math.random after the first ${MAX_TRACED.toLocaleString('en')} calls`);
  if (places.length === 0) return undefined;
  return (
    'a random value that is kept from before the snapshot is the same in every clone, ' +
    `so draw it again in afterRestore. Values were drawn at: ${places.join(', ')}`
  );
}

/**
 * Stops tracing.
 * @param {string[]} libraries the native ones that have drawn
 * @returns {{unsafe?: string, warning?: string, steps: (() => unknown)[]}} `unsafe` is about packages, and `warning` about all that may be kept
 */
function close(libraries) {
  const gaveUp = tracing.left === 0;
  Object.assign(tracing, { on: false, left: 0 });
  for (const callers of unfinished) judge(callers, undefined);
  for (const { place, name, verdict } of libraries.map(originOf)) {
    if (!verdict || verdict === 'keeps') keepers.set(place, name);
  }
  const packages = new Map([...keepers].reverse().flatMap(([place, name]) => (name ? [[name, `${name} (${place})`]] : [])));
  const named = [...packages.values()].slice(0, 3).join(', ');
  const unsafe = named && `random values were drawn before the snapshot by ${named}, and clones might repeat them`;
  return { unsafe: unsafe || undefined, warning: warningOf([...keepers.keys()], gaveUp), steps: [...repairSteps] };
}

module.exports = { tracing, unfinished, note, trace, watch, unseen, close };
