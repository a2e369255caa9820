// Says where an action imports a module that is missing. Node.js gives that line far down in the stack, or not at all.
'use strict';

const path = require('node:path');
const { isOwnFile, readSource } = require('../../annotator/node/entry.js');

/**
 * @param {any} error
 * @param {string} dir
 * @returns {string | undefined}
 */
function placeOf(error, dir) {
  if (error.code === 'MODULE_NOT_FOUND') {
    const frames = [...error.stack.matchAll(/^ +at (?:.* \()?(?:file:\/\/)?(.+):(\d+):\d+\)?$/gm)];
    const own = frames.find(([, file]) => isOwnFile(file, dir));
    return own && `${own[1]}, line ${own[2]}`;
  }
  const [, missing, file] = (error.code === 'ERR_MODULE_NOT_FOUND' && /'(.+)' imported from (.+)/.exec(error.message)) || [];
  if (!file || !isOwnFile(file, dir)) return undefined;
  const names = (/** @type {string} */ specifier) =>
    specifier.startsWith('.') ? path.resolve(path.dirname(file), specifier) === missing : `${specifier}/`.startsWith(`${missing}/`);
  const text = readSource(file);
  const found = [...text.matchAll(/\b(?:from|import)\s*\(?\s*['"]([^'"]+)/g)].find(([, specifier]) => names(specifier));
  return found && `${file}, line ${text.slice(0, found.index).split('\n').length}`;
}

/**
 * Adds the place to the first line of the error's stack, and throws the error again.
 * @param {any} error
 * @param {string} dir
 * @returns {never}
 */
function throwWithPlace(error, dir) {
  const place = typeof error?.stack === 'string' && placeOf(error, dir);
  if (place) error.stack = error.stack.replace(/$/m, () => ` (${place})`);
  throw error;
}

module.exports = { throwWithPlace };
