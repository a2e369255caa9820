// Modules that are loaded in the snapshot and kept out of sight. A module and all that it loaded go into require.cache
// together, when an activation requires it, if all that their loading read is still the same.
'use strict';

const { existsSync, realpathSync } = require('node:fs');
/** @type {any} */
const Module = require('node:module');
const path = require('node:path');
const { moduleFor } = require('../loader.js');

/** @type {{watchFolder: (folder: string) => boolean, foldersChanged: () => boolean}} */
const addon = require(`${__dirname}/../addon.node`);

/** @typedef {import('./trial.js').Condition} Condition */
/** @typedef {{modules: any[], conditions: Condition[]}} Group its first module required the rest */

// V8 gives a function its inline caches only once it has run for a while.
const REHEARSALS = 12;

/**
 * @param {Condition[]} conditions
 * @returns {Condition | undefined} one that no longer holds
 */
function findBroken(conditions) {
  let at = 0;
  try {
    while (at < conditions.length && conditions[at].holds()) at++;
  } catch {
    // A getter that gave a value then has thrown now.
  }
  return conditions[at];
}

class Shelf {
  /** @type {Map<string, Group>} by their first files */
  #groups = new Map();
  /** @type {Set<string>} */
  #watched = new Set();
  #names;
  /** @type {string | undefined} */
  unsafe;
  isFilling = false;

  /** @param {import('./names.js').Names} names */
  constructor(names) {
    this.#names = names;
  }

  /**
   * Has the kernel note any change to a file, or to the folders in which it and its imports are looked for.
   * @param {string} file
   */
  watch(file) {
    if (!this.#names.isCode(file)) return false;
    for (let folder = path.dirname(file); !this.#watched.has(folder) && this.#names.isCode(`${folder}/`); folder = path.dirname(folder)) {
      const packages = `${folder}/node_modules`;
      if (!addon.watchFolder(folder) || (existsSync(packages) && !addon.watchFolder(packages))) return false;
      this.#watched.add(folder);
    }
    return true;
  }

  /**
   * Runs code with the shelf's modules in require.cache. None of the action's own can run meanwhile.
   * @template T
   * @param {() => T} run
   */
  #inSight(run) {
    const modules = [...this.#groups.values()].flatMap((group) => group.modules).filter(({ filename }) => !Module._cache[filename]);
    for (const module of modules) Module._cache[module.filename] = module;
    this.isFilling = true;
    try {
      return run();
    } finally {
      this.isFilling = false;
      for (const { filename } of modules) delete Module._cache[filename];
    }
  }

  /**
   * Loads a module that has passed its trial.
   * @param {string} file
   * @param {import('./trial.js').Passed} passed
   * @returns {string[]} the files that are now on the shelf
   */
  #load(file, { files, inputs, conditions }) {
    const read = [...files, ...inputs, ...[...inputs].map((input) => realpathSync(input))];
    if (findBroken(conditions) || !read.every((one) => this.watch(one))) return [];
    const before = Object.keys(Module._cache).length;
    // Only the real loader warns of a circular require, and that belongs in the activation's log.
    const { emitWarning } = process;
    let warned = false;
    process.emitWarning = () => void (warned = true);
    try {
      Module._load(file, moduleFor(`${this.#names.dir}/index.js`));
    } catch {
      // Then it is not among those that loaded.
    }
    process.emitWarning = emitWarning;
    const loaded = Object.keys(Module._cache).slice(before);
    const modules = loaded.map((name) => Module._cache[name]);
    for (const name of loaded) delete Module._cache[name];
    if (findBroken(conditions)) {
      const name = path.relative(this.#names.dir, file);
      this.unsafe = `loading ${name} ahead of need changed what its trial had not. The annotation fireworks-jit false turns that off`;
    }
    if (this.unsafe || warned || loaded.join('\0') !== files.join('\0')) return [];
    for (let round = this.#groups.size; round < REHEARSALS; round++) findBroken(conditions);
    this.#groups.set(file, { modules, conditions });
    return files;
  }

  /**
   * Tries each file in turn. So what a refused module requires is judged one by one, after it.
   * @param {Set<string>} wanted loses the files that an earlier one has loaded
   * @param {import('./trial.js').Trials} trials
   * @param {() => number} left milliseconds
   */
  async fill(wanted, trials, left) {
    for (const file of wanted) {
      if (trials.refused.has(file) || Module._cache[file] || left() === 0) continue;
      const passed = await this.#inSight(() => trials.run(file, left()));
      for (const loaded of passed ? this.#inSight(() => this.#load(file, passed)) : []) wanted.delete(loaded);
    }
  }

  /** The files that an activation can take. */
  files() {
    return [...this.#groups.keys()];
  }

  /** @param {string} file */
  has(file) {
    return this.#groups.has(file);
  }

  /**
   * @param {string} file
   * @param {() => unknown} take gives the module if it has taken it, which is then undone
   */
  lend(file, take) {
    const group = /** @type {Group} */ (this.#groups.get(file));
    if (take()) for (const { filename } of group.modules) delete Module._cache[filename];
    this.#groups.set(file, group);
  }

  /** Whether any file or folder that was watched has changed. */
  isStale() {
    return addon.foldersChanged();
  }

  /**
   * Each group is offered once.
   * @param {string} file
   * @param {any} parent
   * @param {import('./observer.js').Observer} [observer] is told of a module that reads something which has changed
   * @returns {{exports: unknown} | undefined} the module, if it is now as if `parent` had just loaded it
   */
  take(file, parent, observer) {
    const { modules, conditions } = /** @type {Group} */ (this.#groups.get(file));
    this.#groups.delete(file);
    const broken = findBroken(conditions);
    if (broken) return void (broken.file && observer?.note('reads', broken.file));
    for (let at = 0; at < modules.length; at++) Module._cache[modules[at].filename] = modules[at];
    modules[0].parent = parent;
    parent.children?.push(modules[0]);
    return modules[0];
  }
}

module.exports = { REHEARSALS, Shelf };
