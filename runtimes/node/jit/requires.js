// Stands in front of Node.js's loader once the action has loaded: it notes what activations require, and gives them
// what the snapshot has prepared.
'use strict';

const fs = require('node:fs');
/** @type {any} */
const Module = require('node:module');
const { channel } = require('node:diagnostics_channel');
const { moduleFor } = require('../loader.js');
const { REHEARSALS, Shelf } = require('./shelf.js');
const { reusingWrappers } = require('./wrappers.js');

const { apply } = Reflect;
const { _load: load, _resolveFilename: resolve, isBuiltin } = Module;
const { _compile: compile } = Module.prototype;

/** Whoever replaces one of these means to see or change each module as it loads. */
const PARTS = /** @type {[any, string[]][]} */ ([
  [Module, ['_cache', '_findPath', '_nodeModulePaths', '_resolveFilename', '_resolveLookupPaths', 'wrap', 'wrapper']],
  [Module.prototype, ['load', 'require']],
  [Module._extensions, ['.js', '.cjs', '.json']],
  [fs, ['readFileSync']],
]).flatMap(([holder, keys]) => keys.map((key) => ({ holder, key, value: holder[key] })));
/** So does whoever calls one of these. */
const SWITCHES = /** @type {[any, string][]} */ ([[Module, 'register'], [Module, 'registerHooks'], [Module, '_initPaths'], [Module, 'setSourceMapsSupport'], [process, 'setSourceMapsEnabled']]);
const tracers = channel('tracing:module.require:start');
const MAX_REQUESTS = 8192;

let switched = false;

/** Call before fetch is loaded: bringing what ES modules import up to date reads every export. */
function watchSwitches() {
  for (const [holder, key] of SWITCHES) {
    if (holder[key]) holder[key] = new Proxy(holder[key], { apply: (...call) => ((switched = true), apply(...call)) });
  }
  Module.syncBuiltinESMExports();
}

/**
 * @param {unknown[] | undefined} now
 * @param {unknown[]} then
 */
function isSameList(now, then) {
  if (now?.length !== then.length) return false;
  for (let at = 0; at < then.length; at++) if (now[at] !== then[at]) return false;
  return true;
}

class Requires {
  /** @type {import('./observer.js').Observer | undefined} */
  observer;
  /** @type {Map<string, {paths: string[], files: Map<string, string | undefined>}>} the requests of each file that are known */
  #parents = new Map();
  #requests = 0;
  /** @type {string[]} the keys that resolving ahead has added to Node.js's cache */
  #resolved = [];
  #load = load;
  #compile = compile;
  #names;

  /**
   * Call before the action loads.
   * @param {import('./names.js').Names} names
   */
  constructor(names) {
    this.#names = names;
    this.shelf = new Shelf(names);
  }

  /** Whether modules load as they do by default. */
  isUsual() {
    if (switched || Module._load !== this.#load || Module.prototype._compile !== this.#compile || tracers.hasSubscribers) return false;
    for (let at = 0; at < PARTS.length; at++) if (PARTS[at].holder[PARTS[at].key] !== PARTS[at].value) return false;
    return true;
  }

  /** @returns {boolean} whether it could: a loader that the action has changed is left alone */
  install() {
    if (!this.isUsual() || this.#load !== load) return this.isUsual();
    const require = this.#require.bind(this);
    Module._load = this.#load = function _load(/** @type {any[]} */ ...args) {
      return require(this, args);
    };
    const { learned } = this.#names;
    if (learned.require.length + learned.import.length > 0) Module.prototype._compile = this.#compile = reusingWrappers(this.isUsual.bind(this));
    return true;
  }

  /** @param {any} parent */
  #requestsOf(parent) {
    const file = parent?.filename ?? '';
    let known = this.#parents.get(file);
    if (!known) {
      known = { paths: Array.from(parent?.paths ?? []), files: new Map() };
      if (this.#requests < MAX_REQUESTS) this.#parents.set(file, known);
    }
    return known;
  }

  /**
   * @param {unknown} receiver
   * @param {any[]} args
   */
  #require(receiver, args) {
    const module = this.shelf.isFilling ? undefined : this.#takeFromShelf(args[0], args[1]);
    return module ? module.exports : apply(load, receiver, args);
  }

  /**
   * @param {string} request
   * @param {any} parent
   */
  #takeFromShelf(request, parent) {
    const { paths, files } = this.#requestsOf(parent);
    if (!files.has(request)) return void (this.#requests++ < MAX_REQUESTS && this.#note(request, parent, files));
    const file = files.get(request);
    if (file === undefined) return undefined;
    // Only the first time counts, so a handler that requires in each call pays for no more than this.
    files.set(request, undefined);
    if (this.shelf.isStale()) {
      for (const key of this.#resolved.splice(0)) delete Module._pathCache[key];
      return undefined;
    }
    if (!this.shelf.has(file) || !this.isUsual() || !isSameList(parent.paths, paths)) return undefined;
    return this.shelf.take(file, parent, this.observer);
  }

  /** Takes a module from the shelf and puts it back, so that an activation finds the way there well trodden. */
  rehearse() {
    const known = this.#names.learned.require.map(([from, request]) => ({ from, request, files: this.#parents.get(from)?.files }));
    const { from, request, files } = known.find((one) => this.shelf.has(one.files?.get(one.request) ?? '')) ?? {};
    const file = files?.get(request);
    for (let round = 0; file && round < REHEARSALS; round++) {
      this.shelf.lend(file, () => this.#takeFromShelf(request, moduleFor(from)));
      files?.set(request, file);
    }
  }

  /**
   * @param {string} request
   * @param {any} parent
   * @param {Map<string, string | undefined>} files
   */
  #note(request, parent, files) {
    files.set(request, undefined);
    const { observer } = this;
    if (!observer || isBuiltin(request) || !this.isUsual()) return;
    try {
      const from = parent?.filename ?? '';
      const file = resolve.call(Module, request, parent);
      if ([from || file, file].some((one) => observer.sizeIfDeployed(one) === undefined)) return;
      // Without a parent, the request is the whole path of what an ES module imports.
      if (from) observer.note('require', from, request);
      else observer.note('import', file);
    } catch {
      // Loading it will say what is wrong.
    }
  }

  /**
   * Resolves the learned requests, which also fills Node.js's own caches.
   * @returns {Set<string>} the files that they name and that are not loaded, in the order of their first use
   */
  resolveLearned() {
    const before = Object.keys(Module._pathCache).length;
    /** @type {Set<string>} */
    const wanted = new Set();
    for (const [from, request] of this.#names.learned.require) {
      try {
        const parent = moduleFor(from);
        const file = resolve.call(Module, request, parent);
        if (!this.shelf.watch(from) || !this.shelf.watch(file)) continue;
        this.#requestsOf(parent).files.set(request, file);
        if (!Module._cache[file]) wanted.add(file);
      } catch {
        // An activation had made it.
      }
    }
    this.#resolved = Object.keys(Module._pathCache).slice(before);
    return wanted;
  }
}

module.exports = { Requires, watchSwitches };
