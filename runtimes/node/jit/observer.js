// Finds out, in a clone, what activations had to load and compile. V8 tells the addon of each function that it compiles,
// so an activation that needs nothing new costs one look at a flag.
'use strict';

const { statSync } = require('node:fs');
const { fileURLToPath } = require('node:url');

/** @type {{news: Uint8Array, logCompiles: (on: boolean) => void, takeCompiles: () => string}} */
const addon = require(`${__dirname}/../addon.node`);

// Saved before any action can replace it.
const { now } = Date;

// Such as `JS:~parse node:url:170:37`. Node.js 18 gives no column.
const COMPILED = /^(\w+):.*? ((?:\/|node:|file:\/\/).*?):(\d+)(?::(\d+))?$/gm;
// These have the times of the machine that built the image.
const PREINSTALLED = '/node_modules/';
const MAX_WHOLE_FILE_BYTES = 1024 * 1024;
// The host keeps no more.
const [MAX_NAMES, MAX_NAME_BYTES] = [8192, 4096];
const MAX_REPORTS = 256;

class Observer {
  /** Its one byte is set when there is something to take. */
  news = addon.news;
  /** An import that hooks have changed cannot be prepared. */
  mayReportImports = () => true;
  /** @type {[import('./names.js').Kind, string, ...unknown[]][]} */
  #noted = [];
  /** @type {Map<string, 'whole' | 'parts' | 'none'>} how to report each file's functions */
  #files = new Map();
  #names;
  #startedMs = 0;
  #namesLeft = MAX_NAMES;
  #reportsLeft = MAX_REPORTS;

  /** @param {import('./names.js').Names} names */
  constructor(names) {
    this.#names = names;
    // Being asked for whole has not got these compiled.
    for (const [file] of names.learned.file) this.#files.set(file, 'parts');
  }

  start() {
    this.#startedMs = now();
    addon.logCompiles(true);
  }

  /**
   * @param {import('./names.js').Kind} kind
   * @param {string} file
   * @param {unknown[]} rest
   */
  note(kind, file, ...rest) {
    if (this.#reportsLeft <= 0) return;
    this.#noted.push([kind, file, ...rest]);
    this.news[0] = 1;
  }

  /**
   * The name of a file that an activation wrote could hold a caller's data, and no snapshot would have the file.
   * @param {string} file
   * @returns {number | undefined} its size, if it was deployed
   */
  sizeIfDeployed(file) {
    const stats = this.#names.isCode(file) ? statSync(file, { throwIfNoEntry: false }) : undefined;
    return stats && (stats.ctimeMs <= this.#startedMs || file.startsWith(PREINSTALLED)) ? stats.size : undefined;
  }

  /** @param {string} file */
  #treatment(file) {
    let treatment = this.#files.get(file);
    if (treatment) return treatment;
    const size = file.startsWith('node:') ? Infinity : this.sizeIfDeployed(file);
    treatment = size === undefined ? 'none' : size > MAX_WHOLE_FILE_BYTES ? 'parts' : 'whole';
    this.#files.set(file, treatment);
    if (treatment === 'whole') this.note('file', file);
    return treatment;
  }

  /** @param {string} url */
  #noteImport(url) {
    if (!url.includes('/node_modules/') || /[?#]/.test(url) || !this.mayReportImports()) return;
    const file = fileURLToPath(url);
    if (this.sizeIfDeployed(file) !== undefined) this.note('import', file);
  }

  #readCompiles() {
    for (const [, tag, source, line, column] of addon.takeCompiles().matchAll(COMPILED)) {
      const isTopLevel = tag === 'Script' || tag === 'Eval';
      if (source.startsWith('file:')) {
        // ES modules are compiled whole, whether they load with the action or are learned.
        if (isTopLevel) this.#noteImport(source);
      } else if (isTopLevel) {
        if (!source.startsWith('node:')) this.#files.set(source, 'none');
      } else if (this.#treatment(source) === 'parts') {
        this.note('function', source, Number(line), Number(column ?? 0));
      }
    }
  }

  /** @returns {string[] | undefined} the names to report with a result */
  take() {
    /** @type {string[]} */
    const fresh = [];
    try {
      this.#readCompiles();
      for (const [kind, file, ...rest] of this.#noted.splice(0)) {
        const name = this.#names.fresh(kind, file, ...rest);
        if (name && name.length * 3 <= MAX_NAME_BYTES && this.#namesLeft-- > 0) fresh.push(name);
      }
      // What this has itself had compiled is no news.
      addon.takeCompiles();
    } catch {
      // The action has replaced a builtin, which must not cost it its result.
    }
    if (--this.#reportsLeft === 0) addon.logCompiles(false);
    this.news[0] = 0;
    return fresh.length > 0 ? fresh : undefined;
  }
}

module.exports = { Observer };
