// The names that activations report and the host hands back: JSON arrays, with paths from the action's folder.
'use strict';

const path = require('node:path');

const { parse, stringify } = JSON;

/** The types of what follows each kind. The first is always a file, or one of Node.js's own as `node:url`. */
const FIELDS = {
  // Some of its functions ran.
  file: 'string',
  // One that ran, by line and column, in a file that cannot be compiled whole.
  function: 'string,number,number',
  // It required this.
  require: 'string,string',
  // It was imported.
  import: 'string',
  // Its loading reads something that an activation had changed.
  reads: 'string',
};

/** @typedef {keyof typeof FIELDS} Kind */

/** @param {string} file */
const isPath = (file) => !file.startsWith('node:');

class Names {
  /** @type {Record<Kind, any[][]>} what the snapshot was loaded with, with whole paths */
  learned = { file: [], function: [], require: [], import: [], reads: [] };
  #known;

  /**
   * @param {string} dir
   * @param {unknown[]} names untrusted
   */
  constructor(dir, names) {
    this.dir = dir;
    this.#known = new Set(names);
    for (const name of names) {
      try {
        /** @type {[Kind, ...any[]]} */
        const [kind, file, ...rest] = parse(String(name));
        if (FIELDS[kind] !== [file, ...rest].map((field) => typeof field).join()) continue;
        this.learned[kind].push([isPath(file) ? path.resolve(dir, file) : file, ...rest]);
      } catch {
        // It is not one of ours.
      }
    }
  }

  /**
   * Whether a file is the action's or a package's, and not one in /tmp, say.
   * @param {string} file
   */
  isCode(file) {
    return file.startsWith(`${this.dir}/`) || (file.startsWith('/') && file.includes('/node_modules/'));
  }

  /**
   * @param {Kind} kind
   * @param {string} file
   * @param {unknown[]} rest
   * @returns {string | undefined} the name, unless it has been given out or learned before
   */
  fresh(kind, file, ...rest) {
    const short = file.startsWith(`${this.dir}/`) ? `.${file.slice(this.dir.length)}` : isPath(file) ? path.relative(this.dir, file) : file;
    const name = stringify([kind, short, ...rest]);
    if (this.#known.has(name)) return undefined;
    this.#known.add(name);
    return name;
  }
}

module.exports = { Names };
