// A realm in which modules are loaded on trial. It has the language's own objects to itself, with no clock and no
// randomness, and sees everything else through the membrane.
'use strict';

const vm = require('node:vm');
const { callersOf } = require('../clones/draws.js');
const { Remembered, listIntrinsics, rememberKeys } = require('./intrinsics.js');
const { Membrane } = require('./membrane.js');

const { defineProperty, ownKeys } = Reflect;

const STOP = '__fireworksAwait';
// Nothing else tells that an async function has been left to go on later. A match in a string or a comment does no harm.
const AWAIT = /(?<![\w$.#]|\bfor\s+)await(?=\s+[\w$([!"'`{]|[([!])/g;
// lodash reads the clock here only to stop naming its wrappers when it makes many at once. Any time would do.
const LODASH_STAMP = /(?<=\bstamp ?= ?)nativeNow\(\)/y;
// One that no module would choose, so that setting it shows.
const STACK_TRACE_LIMIT = 13;

// Runs inside the realm.
const DISARM = `(refuse, readClock) => {
  const ban = (holder, reason, ...keys) => keys.forEach((key) => holder?.[key] && (holder[key] = function () { refuse(reason); }));
  ban(Math, 'it draws a random number', 'random');
  ban(Promise.prototype, 'it leaves work for later', 'then');
  ban(globalThis.WebAssembly, 'it leaves work for later', 'compile', 'instantiate', 'compileStreaming', 'instantiateStreaming');
  ban(Atomics, 'it waits', 'wait', 'waitAsync');
  ban(globalThis.Intl, 'it reads the clock or the time zone', 'DateTimeFormat');
  ban(Date, 'it reads the time zone', 'parse');
  Date.now = () => readClock(Date.now);
  const makeDate = () => refuse('it reads the clock or the time zone');
  Date.prototype.constructor = globalThis.Date = new Proxy(Date, { apply: makeDate, construct: makeDate });
  Object.defineProperty(Promise.prototype, 'constructor', { get: () => refuse('it leaves work for later') });
  const look = () => refuse('it looks at its callers');
  Object.defineProperty(Error, 'prepareStackTrace', { get: () => look, set: look });
}`;

/** @typedef {import('./membrane.js').Judge & {use: (name: string) => void}} Judge */

class Realm {
  #context;
  /** @type {Remembered[]} */
  #remembered;
  #hasSameGlobals;
  /** @type {Map<unknown, string>} the text of each file that may hold lodash */
  #withLodash = new Map();
  #mirrorsGlobals = rememberKeys(globalThis);

  /**
   * @param {Map<string, object[]>} intrinsics the action's
   * @param {Map<unknown, import('./library.js').Permit>} permits
   * @param {Judge} judge
   */
  constructor(intrinsics, permits, judge) {
    // With a queue of its own, which is never run.
    const context = (this.#context = vm.createContext(Object.create(null), { microtaskMode: 'afterEvaluate' }));
    const readClock = (/** @type {Function} */ now) => (this.#isLodashStamp(callersOf(now)[0]) ? 0 : judge.refuse('it reads the clock'));
    vm.runInContext(DISARM, context)(judge.refuse, readClock);
    const own = listIntrinsics(context);
    const [global, made] = vm.runInContext('[this, { parse: JSON.parse, object: () => ({}), Error }]', context);
    /** @type {{parse: (text: string) => unknown, object: () => any, Error: ErrorConstructor}} */
    this.made = made;
    made.Error.stackTraceLimit = STACK_TRACE_LIMIT;
    /** @type {[object, object][]} */
    const twins = [...intrinsics].flatMap(([name, holders]) => holders.map((holder, at) => /** @type {[object, object]} */ ([holder, own.get(name)?.[at]])));
    this.membrane = new Membrane([...twins, [globalThis, global]], permits, judge);

    const set = () => judge.refuse('it sets a global');
    for (const key of ownKeys(globalThis)) {
      const get = () => {
        if (typeof key === 'string') judge.use(key);
        return this.membrane.get(globalThis, key);
      };
      if (!['undefined', 'NaN', 'Infinity'].includes(String(key))) defineProperty(context, key, { get, set, configurable: true });
    }
    context[STOP] = () => judge.refuse('it leaves work for later');
    this.#remembered = [context, ...new Set([...own.values()].flat())].map((holder) => new Remembered(holder));
    this.#hasSameGlobals = rememberKeys(global);
  }

  /**
   * It goes by the place of the call, since a bundle has other code in lodash's file.
   * @param {NodeJS.CallSite | undefined} site
   */
  #isLodashStamp(site) {
    LODASH_STAMP.lastIndex = site?.getPosition() ?? 0;
    return LODASH_STAMP.test(this.#withLodash.get(site?.getFileName()) ?? '');
  }

  /**
   * @param {string} source
   * @param {string} filename
   * @param {string[]} names
   */
  compile(source, filename, names) {
    const text = source.replace(AWAIT, `await ${STOP}()+`);
    if (text.includes('nativeNow')) this.#withLodash.set(filename, text);
    return vm.compileFunction(text, names, { filename, parsingContext: this.#context });
  }

  /** Whether no trial has changed it, and it still stands for the action's. */
  isIntact() {
    if (this.made.Error.stackTraceLimit !== STACK_TRACE_LIMIT) return false;
    return this.#mirrorsGlobals() && this.#hasSameGlobals() && this.#remembered.every((one) => one.isUnchanged());
  }
}

module.exports = { Realm };
