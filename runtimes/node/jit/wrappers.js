// CommonJS files that are compiled ahead and not run. Node.js's loader goes on as usual, but for the compiling.
'use strict';

const { readFileSync } = require('node:fs');
/** @type {any} */
const Module = require('node:module');
const path = require('node:path');
const vm = require('node:vm');
const { declaredModule } = require('../../../annotator/node/entry.js');
const { COMMONJS_NAMES, moduleFor } = require('../loader.js');
const { compileLearned } = require('./v8.js');

const { apply } = Reflect;

// import() works only in code that Node.js has compiled itself, or that such code evaluates.
const MAY_IMPORT = /\bimport\s*\(|\beval\b|\b(?:Async)?(?:Generator)?Function\b(?!\.prototype|['"\]])|\}\s*\)\.constructor\b/;
// Node.js can be made to compile without running only by adding to the first line, which must then hold no code to move.
const IDLE_FIRST_LINE = /^\s*?(?:(['"])use strict\1;?)?[ \t]*(?:\/\/.*|#!.*|\/\*(?:(?!\*\/).)*(?:\*\/\s*?)?)?\r?\n/;

/** @type {Map<string, {source: string, wrapper: Function}>} */
const wrappers = new Map();
/** @type {Set<string>} those that can be compiled only by running them */
const awkward = new Set();
const compile = Module.prototype._compile;

/**
 * @param {string} source
 * @param {string} filename
 * @returns {Function | undefined}
 */
function wrapperOf(source, filename) {
  if (!MAY_IMPORT.test(source)) return compileLearned(source, () => vm.compileFunction(source, COMMONJS_NAMES, { filename }));
  if (!IDLE_FIRST_LINE.test(source)) return undefined;
  // This throws unless the text is one whole body.
  vm.compileFunction(source, COMMONJS_NAMES);
  const text = `return function (${COMMONJS_NAMES}) {${source.replace(/^#!/, '//')}\n}`;
  return compileLearned(source, () => compile.call(moduleFor(filename), text, filename, 'commonjs'));
}

/** @param {string} file */
function compileAhead(file) {
  try {
    if (wrappers.has(file) || !/\.c?js$/.test(file) || declaredModule(file, '/')) return;
    const source = readFileSync(file, 'utf8');
    const wrapper = wrapperOf(source, file);
    if (wrapper) wrappers.set(file, { source, wrapper });
    else awkward.add(file);
  } catch {
    // Requiring it will say what is wrong.
  }
}

/** @param {any} module */
function requireFor(module) {
  const require = (/** @type {string} */ request) => module.require(request);
  const resolve = (/** @type {string} */ request, /** @type {unknown} */ options) => Module._resolveFilename(request, module, false, options);
  resolve.paths = (/** @type {string} */ request) => Module._resolveLookupPaths(request, module);
  return Object.assign(require, { resolve, main: process.mainModule, extensions: Module._extensions, cache: Module._cache });
}

/**
 * @param {() => boolean} isUsual whether the loader would compile a file as it does by default
 * @returns {Function} to stand in for `Module.prototype._compile`
 */
function reusingWrappers(isUsual) {
  /** @type {(this: any, source: string, file: string, ...rest: unknown[]) => unknown} */
  return function _compile(source, file, ...rest) {
    const ready = wrappers.get(file);
    if (ready?.source !== source || rest[0] === 'module' || !isUsual()) {
      const usual = () => apply(compile, this, [source, file, ...rest]);
      return awkward.delete(file) ? compileLearned(source, usual) : usual();
    }
    return apply(ready.wrapper, this.exports, [this.exports, requireFor(this), this, file, path.dirname(file)]);
  };
}

/** Call before the snapshot, since an activation should compile no more than it needs. */
const stopCompilingAhead = () => awkward.clear();

module.exports = { compileAhead, stopCompilingAhead, reusingWrappers };
