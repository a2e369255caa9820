// ES modules of packages, which Node.js reads, compiles and links in the snapshot. None runs there, because a module
// that has run can be neither hidden nor taken back.
'use strict';

const { existsSync, readFileSync } = require('node:fs');
const { isBuiltin } = require('node:module');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { parse } = require('acorn');
const { declaredModule } = require('../../../annotator/node/entry.js');
const { originOf } = require('../clones/origins.js');
const { QUIET_MODULES } = require('./library.js');
const { compileEagerly } = require('./v8.js');

/**
 * Linking fixes what such names stand for, so it would miss an activation's patch of the module.
 * @param {any} node
 */
function takesNamesFromNode({ type, source, specifiers }) {
  return isBuiltin(source.value) && (type !== 'ImportDeclaration' || specifiers.some((/** @type {any} */ one) => one.type !== 'ImportDefaultSpecifier'));
}

/**
 * @param {string} source
 * @returns {string[] | undefined} none if it cannot be linked ahead
 */
function specifiersOf(source) {
  try {
    /** @type {any[]} */
    const imports = parse(source, { ecmaVersion: 'latest', sourceType: 'module' }).body.filter((node) => 'source' in node && node.source);
    return imports.some(takesNamesFromNode) ? undefined : imports.map((node) => node.source.value);
  } catch {
    return undefined;
  }
}

/**
 * Linking puts each CommonJS file that is imported into require.cache, and loads each of Node.js's own modules. So this
 * chooses the files that lead only to one another, and to modules that the base snapshot has.
 * @param {string[]} imported
 * @param {() => number} left milliseconds
 */
function chooseLinkable(imported, left) {
  /** @type {Map<string, {source: string, specifiers?: string[]}>} */
  const chosen = new Map();
  for (const file of imported) {
    if (left() === 0 || !declaredModule(file, '/')) continue;
    const source = readFileSync(file, 'utf8');
    chosen.set(file, { source, specifiers: specifiersOf(source) });
  }
  /** @type {(from: string, specifier: string) => boolean} */
  const staysInside = (from, specifier) => {
    if (specifier.startsWith('.')) return chosen.has(path.resolve(path.dirname(from), specifier));
    if (QUIET_MODULES.includes(specifier.replace(/^node:/, ''))) return true;
    const { name } = originOf(`/node_modules/${specifier}`);
    const files = imported.filter((file) => originOf(file).name === name);
    return files.length > 0 && files.every((file) => chosen.has(file));
  };
  for (let size = -1; size !== chosen.size; ) {
    size = chosen.size;
    for (const [file, { specifiers }] of chosen) if (!specifiers?.every((specifier) => staysInside(file, specifier))) chosen.delete(file);
  }
  return chosen;
}

/**
 * @param {string[]} imported all that activations imported, CommonJS too
 * @param {() => number} left milliseconds
 */
async function linkAhead(imported, left) {
  // Node.js would not read a file again, and an activation may well rewrite one of the action's own.
  const chosen = chooseLinkable(imported.filter((file) => file.includes('/node_modules/') && existsSync(file)), left);
  if (chosen.size === 0) return;
  // The first throws, so the rest never run.
  const root = ['data:text/javascript,throw 0', ...[...chosen.keys()].map((file) => pathToFileURL(file))].map((url) => `import ${JSON.stringify(url)};`);
  compileEagerly([...chosen.values()].map(({ source }) => source).join(''), true);
  await import(`data:text/javascript,${encodeURIComponent(root.join(''))}`).catch(() => {});
  compileEagerly(null);
}

module.exports = { linkAhead };
