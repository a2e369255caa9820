// Feeds hot pure functions synthetic arguments until TurboFan has them, within limits of time and memory.
//
// Optimised code is thrown away when it meets anything that its function had not met before. So a function is first run
// on ever larger arguments, to meet overflows and wider arrays, and is done when its code survives all of them again.
'use strict';

const { getHeapStatistics } = require('node:v8');
const { callWithin } = require('../time.js');
const { isolate } = require('./isolation.js');
const { parseSignature } = require('./signature.js');
const { makeArguments } = require('./synthetic.js');
const v8 = require('./v8.js');

const now = performance.now.bind(performance);

/** @typedef {import('./functions.js').Functions} Functions */
/** @typedef {import('./functions.js').Tracked} Tracked */
/** @typedef {import('./synthetic.js').Trial} Trial */

// These are for real hardware, and stretch under emulation.
const CALL_MS = 100;
const TOTAL_MS = 2000;

const MAX_TOTAL_MS = 20_000;
const MAX_CALL_BYTES = 8 * 1024 * 1024;
const MAX_ROUNDS = 6;
const MAX_RAISED = 8;
const VARIANTS = 4;
// Up to here sizes go up one at a time, as the work may be exponential in them.
const SMALL = 8;
// Up to here they go up by two, as a table may have 2 ** size entries, and no time limit can stop its allocation.
const WORD_BITS = 32;
// A first call gets these shares of its time in turn, so that an endless loop is dropped before it has filled memory.
const TIME_SHARES = [1 / 16, 1 / 4, 1];

/** @type {unknown[]} Optimised code dies with the last object of any hidden class that it checks for. */
const specimens = [];

function allocated() {
  const { used_heap_size: heap, external_memory: external } = getHeapStatistics();
  return heap + external;
}

/** @param {number} size */
function nextSize(size) {
  if (size < SMALL) return size + 1;
  return size < WORD_BITS ? size + 2 : Math.ceil(size * 1.5);
}

class Training {
  /** @type {Trial[]} those that returned in time */
  #trials = [];
  #deadline = 0;
  #fn;
  #armProbes;
  #callMs;

  /**
   * @param {Function} fn
   * @param {() => void} armProbes
   * @param {number} callMs
   */
  constructor(fn, armProbes, callMs) {
    this.#fn = fn;
    this.#armProbes = armProbes;
    this.#callMs = callMs;
  }

  /**
   * @param {Trial} trial
   * @param {number} limitMs
   * @returns {{returned: boolean, cheap: boolean, needsTime: boolean, canGrow: boolean, integers: number}}
   */
  #run(trial, limitMs) {
    const outcome = { returned: false, cheap: false, needsTime: false, canGrow: false, integers: 0 };
    if (now() >= this.#deadline) return outcome;
    const [start, before] = [now(), allocated()];
    try {
      const { args, canGrow, integers } = makeArguments(trial);
      Object.assign(outcome, { canGrow, integers });
      this.#armProbes();
      const result = callWithin(limitMs, () => Reflect.apply(this.#fn, undefined, args));
      outcome.returned = true;
      if (trial.size === SMALL && trial.raised === undefined) specimens.push(args, result);
    } catch (/** @type {any} */ error) {
      // Made-up arguments may well be refused, or take too long.
      outcome.needsTime = error?.code === 'ERR_SCRIPT_EXECUTION_TIMEOUT';
    }
    const lean = allocated() - before < MAX_CALL_BYTES;
    outcome.cheap = lean && !outcome.needsTime && now() - start < this.#callMs / 4;
    outcome.needsTime &&= lean;
    return outcome;
  }

  /** @param {Trial} trial */
  #attempt(trial) {
    const [first, ...longer] = TIME_SHARES.map((share) => share * this.#callMs);
    let outcome = this.#run(trial, first);
    for (const limitMs of longer) if (outcome.needsTime) outcome = this.#run(trial, limitMs);
    if (outcome.returned) this.#trials.push(trial);
    return outcome;
  }

  /**
   * Gathers type feedback for one signature.
   * @param {Trial['types']} types
   * @param {number} deadline
   */
  explore(types, deadline) {
    this.#deadline = deadline;
    let integers = 0;
    for (let variant = 0; variant < VARIANTS; variant++) {
      const outcome = this.#attempt({ types, size: 2, variant });
      integers = outcome.integers;
      if (!outcome.returned && !outcome.cheap) return;
    }
    for (let size = 3, growing = true; growing; size = nextSize(size)) {
      const variants = size <= SMALL ? [size % VARIANTS, (size + 1) % VARIANTS] : [1, 0];
      // A pause for a compile or a collection can make one call look costly, so a costly one gets a second chance.
      growing = variants.every((variant) => {
        const outcome = this.#attempt({ types, size, variant });
        const cheap = outcome.cheap || (outcome.returned && this.#run({ types, size, variant }, this.#callMs).cheap);
        return cheap && (outcome.canGrow || size <= SMALL);
      });
    }
    // A seed or a modulus can be large at no cost, and changes what the arithmetic overflows into.
    for (let raised = 0; raised < Math.min(integers, MAX_RAISED); raised++) {
      this.#attempt({ types, size: SMALL, variant: 0, raised });
    }
  }

  /** @param {number} deadline */
  optimize(deadline) {
    for (let round = 0; round < MAX_ROUNDS && this.#trials.length > 0; round++) {
      v8.finishCompiles();
      if (!v8.isOptimized(this.#fn)) v8.optimizeOnNextCall(this.#fn);
      // This call compiles, and is made even when time is up, so that the first activation is not left to.
      this.#deadline = Infinity;
      this.#run(this.#trials[0], 10 * this.#callMs);
      this.#deadline = deadline;
      const survived = this.#trials.every((trial) => {
        this.#run(trial, 2 * this.#callMs);
        return v8.isOptimized(this.#fn);
      });
      if (survived) return;
    }
  }
}

/**
 * @param {Functions} functions
 * @param {Map<Tracked, string[]>} wanted signatures, by function
 * @param {number} slowdown
 */
function train(functions, wanted, slowdown) {
  const totalMs = Math.min(MAX_TOTAL_MS, TOTAL_MS * slowdown);
  const end = now() + totalMs;
  let left = wanted.size;
  for (const [tracked, signatures] of wanted) {
    const share = (end - now()) / left--;
    const fn = functions.valueOf(tracked);
    const undo = fn && share > 0 && isolate(fn, functions);
    if (!fn || !undo) continue;
    const group = functions.withHelpers(tracked);
    const training = new Training(fn, () => functions.arm(group, 1), CALL_MS * Math.min(slowdown, totalMs / TOTAL_MS));
    try {
      const start = now();
      for (const [index, signature] of signatures.entries()) {
        const types = parseSignature(signature, functions.names);
        if (types) training.explore(types, start + ((share / 2) * (index + 1)) / signatures.length);
      }
      training.optimize(start + share);
    } finally {
      undo();
    }
  }
}

module.exports = { train };
