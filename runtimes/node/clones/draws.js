// Traces each draw of a random value before the snapshot to its package and line, and judges whether it may be kept.
'use strict';

const path = require('node:path');
const { Living } = require('./living.js');
const { originOf } = require('./origins.js');
const repairs = require('./repairs.js');

// Tracing makes Math.random a thousand times slower, so a simulation in a warm-up is followed only this far.
const MAX_TRACED = 10_000;
// A caller waits for an activation, so fewer of its cheap draws are followed. What is kept is mostly drawn by the first.
const [TRACED_IN_FIRST_ACTIVATION, TRACED_IN_ANY_ACTIVATION] = [2000, 100];
const MAX_KEEPERS = 1000;
const MAX_FRAMES = 30;
const MAX_LINES = 20;
const LAUNCHER = path.dirname(__dirname) + path.sep;

// `left` counts for Math.random, and during traffic for pools and caches too. It is 0 whenever `on` is false.
const tracing = { on: false, left: 0 };
const traffic = { on: false, activations: 0 };
/** @type {Set<string>} the draws that were not followed */
const missed = new Set();
/** @type {Map<string, string | undefined>} the package, if any, of each line that may have kept a value */
const keepers = new Map();
/** @type {Set<() => unknown>} */
const repairSteps = new Set();
/** @type {WeakMap<object, () => unknown>} */
const stepOfTarget = new WeakMap();
const targets = new Living();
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
    if (typeof outcome === 'function') keepStep(outcome);
    else if (outcome !== 'harmless') keepPlace(`${place}:${site.getLineNumber()}`, name);
    return;
  }
}

/** @param {import('./repairs.js').Step} step */
function keepStep(step) {
  if (!step.target) return void repairSteps.add(step);
  stepOfTarget.set(step.target, step);
  targets.add(step.target);
}

/**
 * Code that is generated for each call can have ever new places. Past the bound, only the package matters.
 * @param {string} place
 * @param {string | undefined} name
 */
function keepPlace(place, name) {
  if (keepers.size < MAX_KEEPERS) keepers.set(place, name);
  else if (name) keepers.set(name, name);
}

/**
 * Notes that the caller of `callee` has drawn a value.
 * @param {Function} callee
 * @param {unknown} [value]
 */
function note(callee, value) {
  if (tracing.on) judge(callersOf(callee), value);
}

/** Whether to follow a draw from a pool or a cache, which takes a hundredth of the time of following it. */
const mayFollowCheap = () => !traffic.on || (tracing.left > 0 && tracing.left-- > 0);

/** @param {Function} callee */
function noteCheap(callee) {
  if (mayFollowCheap()) note(callee);
}

/**
 * Makes each call of a method count as a draw.
 * @param {any} owner
 * @param {string} name
 * @param {(callers: NodeJS.CallSite[], buffer: any) => void} [onFill] for a method that fills its first argument
 */
function trace(owner, name, onFill) {
  const original = owner[name];
  const isCached = name === 'randomUUID' || name === 'randomInt';
  const traced = {
    [name](/** @type {unknown[]} */ ...args) {
      if (!tracing.on || (isCached && !mayFollowCheap())) return original.apply(this, args);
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

function noteMissed() {
  if (tracing.left > 0) return;
  if (traffic.on) missed.add(`any line that drew after the first ${TRACED_IN_ANY_ACTIVATION} draws of an activation`);
  else missed.add(`any line that called Math.random after the first ${MAX_TRACED.toLocaleString('en')} calls`);
}

function beforeActivation() {
  noteMissed();
  traffic.on = true;
  tracing.left = Math.max(TRACED_IN_ANY_ACTIVATION, Math.floor(TRACED_IN_FIRST_ACTIVATION / ++traffic.activations));
}

function afterTraffic() {
  noteMissed();
  traffic.on = false;
  watch();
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

/** @param {string[]} lines */
function warningOf(lines) {
  const places = lines.slice(0, MAX_LINES);
  if (lines.length > MAX_LINES) places.push(`${lines.length - MAX_LINES} more lines`);
  places.push(...missed);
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
  noteMissed();
  Object.assign(tracing, { on: false, left: 0 });
  for (const callers of unfinished) judge(callers, undefined);
  for (const { place, name, verdict } of libraries.map(originOf)) {
    if (!verdict || verdict === 'keeps') keepers.set(place, name);
  }
  const packages = new Map([...keepers].reverse().flatMap(([place, name]) => (name ? [[name, `${name} (${place})`]] : [])));
  const named = [...packages.values()].slice(0, 3).join(', ');
  const unsafe = named && `random values were drawn before the snapshot by ${named}, and clones might repeat them`;
  const steps = [...repairSteps, ...targets.all().flatMap((target) => stepOfTarget.get(target) ?? [])];
  return { unsafe: unsafe || undefined, warning: warningOf([...keepers.keys()]), steps };
}

module.exports = { tracing, unfinished, callersOf, note, noteCheap, trace, watch, beforeActivation, afterTraffic, unseen, close };
