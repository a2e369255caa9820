// Finds an action's entry file and entry point, by the rules of OpenWhisk's own runtime.
'use strict';

const fs = require('node:fs');
const path = require('node:path');

/**
 * @typedef {object} Entry
 * @property {string} dir
 * @property {string} file
 * @property {string} main the entry point as the user gave it
 * @property {string} name the entry point's dotted path inside the file
 * @property {boolean} single the action is one source file, and not an archive
 */

const ENTRY_FILES = ['package.json', 'index.js', 'index.mjs', 'index.cjs'];

/**
 * What an archive without an entry file has instead.
 * @param {string} dir
 */
function hintFor(dir) {
  const has = (/** @type {string} */ name) => fs.existsSync(path.join(dir, name));
  if (has('__main__.py')) return ' It has __main__.py: give it a Python kind.';
  const folders = fs.readdirSync(dir).sort();
  const nested = folders.flatMap((folder) => ENTRY_FILES.map((name) => `${folder}/${name}`)).find(has);
  return nested ? ` It has ${nested}: zip that folder's contents.` : '';
}

/**
 * Throws a string, as stock does, where its text is one that users know.
 * @param {{dir: string, file?: string, main?: string}} action
 * @returns {Entry}
 */
function findEntry(action) {
  const dir = fs.realpathSync(action.dir);
  const main = action.main || 'main';
  if (action.file) return { dir, file: path.join(dir, action.file), main, name: main, single: true };

  const dot = main.indexOf('.');
  if (dot === 0 || dot === main.length - 1) throw 'Name of main function is not valid.';
  const has = (/** @type {string} */ name) => fs.existsSync(path.join(dir, name));
  if (dot < 0 && !ENTRY_FILES.some(has)) {
    throw `Zipped actions must contain either package.json or index.js at the root.${hintFor(dir)}`;
  }
  const stem = dot < 0 ? 'index' : main.slice(0, dot);
  const name = main.slice(dot + 1);
  try {
    return { dir, file: require.resolve(path.join(dir, dot < 0 ? '/' : stem)), main, name, single: false };
  } catch (error) {
    // require() tries neither of these extensions.
    const other = [`${stem}.mjs`, `${stem}.cjs`].find(has);
    if (!other && dot < 0 && /** @type {any} */ (error).code === 'MODULE_NOT_FOUND') {
      throw `Cannot find module: the archive has no index.js, and its package.json has no "main" that names a file in it.${hintFor(dir)}`;
    }
    if (!other) throw error;
    return { dir, file: fs.realpathSync(path.join(dir, other)), main, name, single: false };
  }
}

/**
 * Whether a file's name or its package.json makes it an ES module.
 * @param {string} file
 * @param {string} dir
 */
function declaredModule(file, dir) {
  if (!file.endsWith('.js')) return file.endsWith('.mjs');
  for (let folder = path.dirname(file); folder.startsWith(dir) && folder !== '/'; folder = path.dirname(folder)) {
    const manifest = path.join(folder, 'package.json');
    if (fs.existsSync(manifest)) return JSON.parse(readSource(manifest)).type === 'module';
  }
  return false;
}

/** @param {string} file */
function readSource(file) {
  const text = fs.readFileSync(file, 'utf8');
  return text.startsWith('\uFEFF') ? text.slice(1) : text;
}

/**
 * @param {string} file
 * @param {string} dir
 */
function isOwnFile(file, dir) {
  return file.startsWith(`${dir}/`) && !file.includes('/node_modules/', dir.length);
}

module.exports = { findEntry, declaredModule, readSource, isOwnFile };
