// Turns the names that earlier activations reported into a snapshot that has their modules loaded and their functions
// compiled, and has its clones report what is still missing. docs/first-call-node.md has the rules.
'use strict';

const { warn } = require('../logs.js');
const { linkAhead } = require('./imports.js');
const { compileFunctions, compilePatterns } = require('./inspector.js');
const { Names } = require('./names.js');
const { preloading } = require('./notes.js');
const { Observer } = require('./observer.js');
const { Requires } = require('./requires.js');
const { Trials } = require('./trial.js');
const { learnedCodeBytes } = require('./v8.js');
const { compileAhead, stopCompilingAhead } = require('./wrappers.js');

const { memoryUsage } = process;

// For each of the two steps, which are loading and compiling. It stretches under emulation.
const [LIMIT_MS, MAX_LIMIT_MS] = [5000, 40_000];
const MAX_BYTES = 64 * 1024 * 1024;

/** @param {string} text */
const explain = (text) => process.env.FIREWORKS_EXPLAIN && warn(text);

/**
 * @param {number} slowdown
 * @returns {() => number} the milliseconds that are left, which are none once the step has taken too much memory
 */
function allowance(slowdown) {
  const deadline = performance.now() + Math.min(MAX_LIMIT_MS, LIMIT_MS * slowdown);
  const ceiling = memoryUsage.rss() + MAX_BYTES;
  return () => (memoryUsage.rss() > ceiling ? 0 : Math.max(0, deadline - performance.now()));
}

class Learning {
  /** @type {Set<string>} those to compile whole as the action loads */
  files;
  overheadBytes = 0;
  /** @type {string | undefined} */
  unsafe;
  /** @type {ReturnType<typeof preloading> | undefined} */
  notes;
  #names;
  #observer;
  #requires;
  #trials;
  #prepares;

  /**
   * Call before the action loads.
   * @param {string} dir
   * @param {{learned?: unknown[], learn?: boolean, traffic?: boolean}} request
   */
  constructor(dir, { learned, learn, traffic }) {
    const names = (this.#names = new Names(dir, learned ?? []));
    this.files = new Set(names.learned.file.map(([file]) => file));
    // Traffic loads and compiles for real whatever it needs.
    this.#prepares = !traffic && Boolean(learned?.length);
    this.#observer = learn && !traffic ? new Observer(names) : undefined;
    this.#requires = this.#prepares || this.#observer ? new Requires(names) : undefined;
    this.#trials = this.#prepares && names.learned.require.length > 0 ? new Trials(names) : undefined;
  }

  /**
   * @param {Requires} requires
   * @param {() => number} left
   */
  async #prepareModules(requires, left) {
    const { shelf } = requires;
    const wanted = requires.resolveLearned();
    const imported = this.#names.learned.import.flat().filter((file) => this.#names.isCode(file));
    for (const file of [...wanted, ...imported]) if (left() > 0) compileAhead(file);
    await linkAhead(imported, left);
    if (this.#trials) await shelf.fill(wanted, this.#trials, left);
    for (const [file, why] of this.#trials?.refused ?? []) explain(`${file} is only compiled ahead: ${why}`);
    const refused = new Map([...imported.map((file) => /** @type {const} */ ([file, 'an ES module is only compiled ahead'])), ...(this.#trials?.refused ?? [])]);
    this.notes = preloading(this.#names.dir, shelf.files(), refused);
  }

  /**
   * Call once the action has loaded, and any warm-up has run.
   * @param {() => void} stopRewriting
   * @param {number} slowdown
   */
  async prepare(stopRewriting, slowdown) {
    const requires = this.#requires;
    const before = memoryUsage.rss();
    this.overheadBytes = learnedCodeBytes();
    if (!requires || !this.#prepares) return;
    stopRewriting();
    if (requires.install()) {
      // A package.json that cannot be read, say. What is not prepared loads when it is needed.
      await this.#prepareModules(requires, allowance(slowdown)).catch((error) => explain(`loading ahead has stopped: ${error}`));
    }
    stopCompilingAhead();
    this.unsafe = requires.shelf.unsafe;
    // It holds the trials' realm.
    this.#trials = undefined;
    const left = allowance(slowdown);
    try {
      if (this.#names.learned.function.length > 0) compileFunctions(this.#names.learned.function, left);
      compilePatterns(left);
    } catch (error) {
      explain(`compiling ahead has stopped: ${error}`);
    }
    requires.rehearse();
    // A collection can hide the growth.
    this.overheadBytes = Math.max(learnedCodeBytes(), this.overheadBytes + memoryUsage.rss() - before);
  }

  /** Call just before the hypercall. */
  observe() {
    const [observer, requires] = [this.#observer, this.#requires];
    if (!observer || !requires) return undefined;
    requires.install();
    requires.observer = observer;
    observer.mayReportImports = requires.isUsual.bind(requires);
    observer.start();
    return observer;
  }
}

module.exports = { Learning };
