// Says whose file a file is, and what runtimes/clones/packages.tsv knows of it.
'use strict';

const { readFileSync } = require('node:fs');
const path = require('node:path');
const { fileURLToPath } = require('node:url');

const PACKAGES = '/node_modules/';

/**
 * @typedef {object} Origin
 * @property {string} file
 * @property {string} place the path from `node_modules`, or from the working directory
 * @property {string} [name] the package's. The action's own files and bundles have none.
 * @property {string} [verdict]
 */

const rows = readFileSync(path.join(__dirname, '../../clones/packages.tsv'), 'utf8')
  .split('\n')
  .map((line) => line.split('\t'))
  .filter(([registry]) => registry === 'npm')
  .map(([, files, verdict]) => ({ files: new RegExp(`^${files.replaceAll('.', '\\.').replaceAll('*', '.*')}$`), verdict }));

/** @type {Map<string, Origin>} */
const known = new Map();

/** @param {string} source a path or a file URL */
function originOf(source) {
  let origin = known.get(source);
  if (!origin) known.set(source, (origin = examine(source.startsWith('file:') ? fileURLToPath(source) : path.resolve(source))));
  return origin;
}

/**
 * @param {string} file
 * @returns {Origin}
 */
function examine(file) {
  const at = file.lastIndexOf(PACKAGES);
  if (at < 0) return { file, place: path.relative('.', file) };
  const place = file.slice(at + PACKAGES.length);
  const name = place.split('/', place.startsWith('@') ? 2 : 1).join('/');
  return { file, place, name, verdict: rows.find(({ files }) => files.test(place))?.verdict };
}

module.exports = { originOf };
