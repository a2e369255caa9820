// Loads a module and all that it requires on trial, to find out whether loading does anything but make its exports,
// and what that depends on.
'use strict';

const { readFileSync } = require('node:fs');
/** @type {any} */
const Module = require('node:module');
const path = require('node:path');
const { setImmediate: nextTurn } = require('node:timers/promises');
const { declaredModule, readSource } = require('../../../annotator/node/entry.js');
const { COMMONJS_NAMES, moduleFor } = require('../loader.js');
const { callWithin } = require('../time.js');
const { IMPLICIT, Remembered, listIntrinsics, rememberKeys } = require('./intrinsics.js');
const { QUIET_MODULES, findPermits } = require('./library.js');
const { Realm } = require('./realm.js');

/** @typedef {{file: string, holds: () => boolean}} Condition `file` is the module that relies on it */

/**
 * @typedef {object} Passed
 * @property {string[]} files the modules that it loaded, in order
 * @property {Set<string>} inputs the other files that they read
 * @property {Condition[]} conditions
 */

const REFUSED = Symbol('refused');

/** @param {Remembered} remembered */
const unchanged = (remembered) => () => remembered.isUnchanged();

/**
 * @param {string} file
 * @param {unknown} module
 */
const isCachedAs = (file, module) => () => Module._cache[file] === module;

class Trials {
  /** @type {Map<string, string>} why each module has to load when it is required */
  refused = new Map();
  #intrinsics = listIntrinsics();
  #permits = findPermits();
  /** @type {Map<object, Remembered>} */
  #originals = new Map([...this.#intrinsics.values()].flat().map((holder) => [holder, new Remembered(holder)]));
  /** @type {Realm | undefined} */
  #realm;
  #names;

  // The trial that is under way.
  /** @type {Map<string, any>} */
  #modules = new Map();
  /** @type {string[]} */
  #loading = [];
  /** @type {Map<unknown, Map<unknown, Condition>>} */
  #read = new Map();
  /** @type {Set<string>} */
  #inputs = new Set();
  #failed = false;

  /**
   * Call before the action loads.
   * @param {import('./names.js').Names} names
   */
  constructor(names) {
    this.#names = names;
    for (const [file] of names.learned.reads) this.refused.set(file, 'it reads what an activation had set');
  }

  /** @type {import('./realm.js').Judge} */
  #judge = {
    refuse: (reason) => {
      this.#fail(reason);
      throw REFUSED;
    },
    read: (subject, aspect, holds) => {
      // The module may have caught the refusal.
      if (this.#failed) throw REFUSED;
      const aspects = this.#read.get(subject) ?? new Map();
      if (!aspects.has(aspect)) this.#read.set(subject, aspects.set(aspect, { file: this.#loading.at(-1), holds }));
    },
    readFile: (file) => {
      if (typeof file !== 'string' || !file.startsWith('/') || !this.#names.isCode(path.resolve(file))) this.#judge.refuse('it reads a file that is not its own');
      this.#inputs.add(file);
    },
    use: (name) => {
      for (const holder of this.#intrinsics.get(name) ?? []) {
        this.#judge.read(holder, Remembered, unchanged(/** @type {Remembered} */ (this.#originals.get(holder))));
      }
    },
  };

  /**
   * A module that requires one which has to load at its time has to as well.
   * @param {string} reason
   */
  #fail(reason) {
    if (this.#failed) return;
    this.#failed = true;
    for (const [at, file] of this.#loading.entries()) {
      const next = this.#loading[at + 1];
      this.refused.set(file, next ? `it requires ${next}` : reason);
    }
  }

  /**
   * @param {Realm} realm
   * @param {any} parent
   * @param {string} request
   */
  #resolve(realm, parent, request) {
    try {
      return Module._resolveFilename(request, parent);
    } catch (/** @type {any} */ error) {
      // Packages look for optional ones, and a new extension could find what is missing now.
      if (error.code !== 'MODULE_NOT_FOUND' || !/^[\w@]/.test(request)) this.#judge.refuse(`it cannot find ${request}`);
      // These list the modules that have led here.
      const callers = { get: () => this.#judge.refuse('it looks at its callers') };
      throw Object.defineProperties(Object.assign(new realm.made.Error(), { code: error.code }), { message: callers, requireStack: callers });
    }
  }

  /**
   * @param {Realm} realm
   * @param {string} file
   */
  #require(realm, file) {
    if (this.#failed) throw REFUSED;
    const { membrane } = realm;
    if (this.#modules.has(file)) return this.#modules.get(file).exports;
    const loaded = Module._cache[file];
    this.#judge.read(Module._cache, file, isCachedAs(file, loaded));
    if (loaded) return loaded.loaded ? membrane.get(loaded, 'exports') : this.#judge.refuse(`${file} is still loading`);
    if (QUIET_MODULES.includes(file.replace(/^node:/, ''))) return membrane.show(require(file));
    if (this.refused.has(file) || !this.#names.isCode(file) || !/\.(c?js|json)$/.test(file) || declaredModule(file, '/')) this.#judge.refuse(`it requires ${file}`);
    return this.#load(realm, file);
  }

  /**
   * @param {Realm} realm
   * @param {string} file
   */
  #load(realm, file) {
    const { membrane, made } = realm;
    const resolver = moduleFor(file);
    const resolve = (/** @type {string} */ request, /** @type {unknown} */ options) =>
      options ? this.#judge.refuse('it resolves by its own paths') : this.#resolve(realm, resolver, request);
    // Each is another object, as modules compare them.
    const loader = () => membrane.forbid('the loader');
    const require = Object.assign((/** @type {string} */ request) => this.#require(realm, resolve(request, undefined)), { resolve, main: loader(), cache: loader(), extensions: loader() });
    const fixed = { id: file, filename: file, path: resolver.path, loaded: false, require, parent: loader(), children: loader(), paths: loader(), constructor: loader() };
    const module = Object.assign(made.object(), fixed, { exports: made.object() });
    // Their realm is the action's, which a module could otherwise reach.
    for (const fn of [require, resolve]) Object.setPrototypeOf(fn, membrane.show(Function.prototype));

    this.#modules.set(file, module);
    this.#loading.push(file);
    try {
      if (file.endsWith('.json')) module.exports = made.parse(readSource(file));
      else realm.compile(readFileSync(file, 'utf8'), file, COMMONJS_NAMES).call(module.exports, module.exports, require, module, file, resolver.path);
    } catch {
      this.#judge.refuse('it throws');
    }
    if (!realm.isIntact()) this.#judge.refuse('it changes a global or a builtin');
    this.#loading.pop();
    module.loaded = true;
    return module.exports;
  }

  /**
   * Runs a trial, and keeps its warnings and rejections from the action's listeners.
   * @param {string} file
   * @param {() => void} run
   */
  async #shielded(file, run) {
    /** @type {any} */
    const open = process;
    const { emit, emitWarning } = open;
    const ownEmit = Object.hasOwn(process, 'emit');
    open.emit = (/** @type {any[]} */ ...args) => {
      if (args[0] !== 'unhandledRejection' || args[2] instanceof Promise) return emit.apply(process, args);
      this.#fail('it leaves a rejection');
      return true;
    };
    open.emitWarning = () => this.#judge.refuse('it warns');
    try {
      run();
    } catch {
      this.#fail('it does not finish');
    }
    open.emitWarning = emitWarning;
    await nextTurn();
    if (ownEmit) open.emit = emit;
    else delete open.emit;
    if (this.#failed && !this.refused.has(file)) this.refused.set(file, 'it cannot be tried');
  }

  /**
   * @param {string} file
   * @param {number} limitMs
   * @returns {Promise<Passed | undefined>}
   */
  async run(file, limitMs) {
    if (!this.#realm?.isIntact()) this.#realm = new Realm(this.#intrinsics, this.#permits, this.#judge);
    const realm = this.#realm;
    [this.#modules, this.#loading, this.#read, this.#inputs, this.#failed] = [new Map(), [], new Map(), new Set(), false];
    // A global that was looked for and not found leaves no other trace.
    this.#judge.read(globalThis, rememberKeys, rememberKeys(globalThis));
    IMPLICIT.forEach(this.#judge.use);
    await this.#shielded(file, () => callWithin(limitMs, () => this.#require(realm, file)));
    if (this.#failed) return undefined;
    const conditions = [...this.#read.values()].flatMap((aspects) => [...aspects.values()]);
    return { files: [...this.#modules.keys()], inputs: this.#inputs, conditions };
  }
}

module.exports = { Trials };
