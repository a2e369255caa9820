// The action's functions at run time: their values, the probes in them, and what those have seen.
'use strict';

const { closureCounter, probeSwitch, stripProbes } = require('../../../annotator/node/probes.js');
const { describe } = require('./signature.js');
const v8 = require('./v8.js');

const nativeToString = Function.prototype.toString;

/**
 * @typedef {object} Observations
 * @property {() => unknown} get
 * @property {Record<string, () => unknown>} getters for the variables outside it that it reads
 * @property {Set<string>} signatures all that it has been seen with, here or in an earlier process
 * @property {string[]} fresh those that are neither compiled for nor reported
 * @property {boolean} called
 * @property {boolean} hot
 */

/** @typedef {import('../../../annotator/node/annotate.js').Subject & Observations} Tracked */

const CALLS_SEEN_PER_ACTIVATION = 4;
const MAX_SIGNATURES = 6;
// About where V8 would optimise a small function.
const HOT_CLOSURE_CALLS = 3000;
// After these, only one activation in this many is watched.
const WATCHED_ACTIVATIONS = 32;

const STOPPED = Symbol('stopped at the probe');
/** @type {Record<string, any>} */
const globals = globalThis;

/**
 * Writes it twice, because V8 takes a global that has had one value for a constant, and deoptimises when that changes.
 * @param {string} name
 * @param {number} value
 */
function defineCounter(name, value) {
  Object.defineProperty(globalThis, name, { value: 0, writable: true });
  globals[name] = value;
}

/** Actions send functions to workers and browsers as text, where a probe would fail. */
function hideProbes() {
  const { toString } = {
    /**
     * @this {Function}
     * @returns {string}
     */
    toString() {
      return stripProbes(nativeToString.call(this === toString ? nativeToString : this));
    },
  };
  Function.prototype.toString = toString;
}

class Functions {
  /** @type {'idle' | 'watch' | 'stop'} what a probe does */
  #mode = 'idle';
  /** @type {Map<number, Tracked>} */
  #byId = new Map();
  /** @type {Set<Tracked>} those whose probes have fired since they were armed */
  #fired = new Set();
  /** @type {Set<Tracked>} those with fresh signatures */
  #waiting = new Set();
  #activations = 0;

  /** @param {import('../../../annotator/node/annotate.js').Annotation} annotation */
  constructor({ subjects, names }) {
    this.names = names;
    for (const subject of subjects) {
      const nothing = { get: () => undefined, getters: {}, called: false, hot: false };
      this.#byId.set(subject.id, { ...subject, ...nothing, signatures: new Set(), fresh: [] });
      // Armed from the start, so that V8 has feedback for the probe before it optimises around it.
      if (subject.probed) defineCounter(probeSwitch(subject.id), 1);
      if (subject.counted) defineCounter(closureCounter(subject.id), HOT_CLOSURE_CALLS);
    }
    this.all = [...this.#byId.values()];
    if (subjects.length > 0) hideProbes();
  }

  /**
   * @param {number} id
   * @param {() => unknown} get
   * @param {Record<string, () => unknown>} getters
   */
  define(id, get, getters = {}) {
    Object.assign(this.#byId.get(id) ?? {}, { get, getters });
  }

  /** @param {Function} fn */
  textOf(fn) {
    return stripProbes(nativeToString.call(fn));
  }

  /**
   * @param {Tracked} tracked
   * @returns {Function | undefined} nothing if its file has not run, or its name now holds something else
   */
  valueOf(tracked) {
    try {
      const value = tracked.get();
      return typeof value === 'function' && this.textOf(value).endsWith(tracked.text) ? value : undefined;
    } catch {
      return undefined;
    }
  }

  /** @param {Function} fn */
  byValue(fn) {
    const text = this.textOf(fn);
    return this.all.find((tracked) => text.endsWith(tracked.text) && this.valueOf(tracked) === fn);
  }

  /**
   * The function and all that it calls.
   * @param {Tracked} tracked
   */
  withHelpers(tracked) {
    const group = new Set([tracked]);
    for (const { uses } of group) {
      for (const id of uses) group.add(this.#byId.get(id) ?? tracked);
    }
    return [...group];
  }

  /**
   * What an armed probe calls.
   * @param {number} id
   * @param {unknown[]} args
   */
  see(id, args) {
    const tracked = this.#byId.get(id);
    if (!tracked) return;
    globals[probeSwitch(id)]--;
    if (this.#mode === 'stop') throw STOPPED;
    if (this.#mode === 'idle') return;
    tracked.called = true;
    if (!tracked.pure || tracked.signatures.size >= MAX_SIGNATURES) return;
    this.#fired.add(tracked);
    try {
      // V8 forgets that a function was hot when it deoptimises it, which this call may be about to do.
      if (this.#waiting.has(tracked)) this.#checkHeat(tracked);
      const signature = describe(args, this.names);
      if (signature === undefined || tracked.signatures.has(signature)) return;
      tracked.signatures.add(signature);
      tracked.fresh.push(signature);
      this.#waiting.add(tracked);
    } catch {
      // The stack is nearly full, or a builtin has been replaced. Watching must not change what the call does.
    }
  }

  /**
   * @param {Iterable<Tracked>} group
   * @param {number} calls
   */
  arm(group, calls = CALLS_SEEN_PER_ACTIVATION) {
    for (const { id, probed } of group) if (probed) globals[probeSwitch(id)] = calls;
  }

  /**
   * Makes the counters of functions known to be hot constant, so that optimised code leaves them out altogether.
   * @param {Tracked} tracked
   */
  stopCounting(tracked) {
    for (const { id, counted } of this.withHelpers(tracked)) {
      if (counted) Object.defineProperty(globalThis, closureCounter(id), { value: 0, writable: false });
    }
  }

  /** @param {boolean} on */
  watch(on) {
    this.#mode = on ? 'watch' : 'idle';
    if (on) this.arm(this.all);
  }

  /**
   * Calls a function as far as its probe. V8 takes that for a call, but none of the function's own code runs.
   * @param {Tracked} tracked
   * @param {Function} fn
   */
  enter(tracked, fn) {
    this.#mode = 'stop';
    this.arm([tracked], 1);
    try {
      // An async function rejects instead.
      fn().catch(() => {});
    } catch {
      // The probe stopped it, or a parameter could not be destructured.
    } finally {
      this.#mode = 'idle';
    }
  }

  /** @param {Tracked} tracked */
  #checkHeat(tracked) {
    if (tracked.hot) return;
    const group = this.withHelpers(tracked);
    const hot = group.some((member) => {
      const fn = this.valueOf(member);
      return (fn && v8.isHot(fn)) || (member.counted && globals[closureCounter(member.id)] === 0);
    });
    // Its helpers too, since one that has been inlined never looks hot itself.
    if (hot) for (const member of group) member.hot = true;
  }

  /**
   * Takes the fresh signatures of the functions that have proved hot.
   * @returns {{function: string, signature: string}[]}
   */
  takeProfile() {
    const profile = [];
    for (const tracked of this.#waiting) this.#checkHeat(tracked);
    for (const tracked of this.#waiting) {
      if (!tracked.hot) continue;
      this.#waiting.delete(tracked);
      for (const signature of tracked.fresh.splice(0)) profile.push({ function: tracked.label, signature });
    }
    return profile;
  }

  /** Arms the probes for the next activation, and gives what there is to report of this one. */
  afterActivation() {
    if (++this.#activations > WATCHED_ACTIVATIONS && this.#activations % WATCHED_ACTIVATIONS !== 0) return undefined;
    this.arm(this.#fired);
    this.#fired.clear();
    const profile = this.takeProfile();
    return profile.length > 0 ? profile : undefined;
  }
}

module.exports = { Functions };
