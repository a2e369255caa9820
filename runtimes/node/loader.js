// Loads an action's rewritten files as one script, a CommonJS package or ES modules, and finds its entry point and hooks.
'use strict';

const fs = require('node:fs');
/** @type {any} */
const Module = require('node:module');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const vm = require('node:vm');
const { syntaxErrors } = require('../../annotator/node/annotate.js');
const { declaredModule, isOwnFile, readSource } = require('../../annotator/node/entry.js');
const { bridge } = require('./bridge.js');

/** @typedef {import('../../annotator/node/entry.js').Entry} Entry */
/** @typedef {Map<string, string>} Sources rewritten text, by file */
/** @typedef {(source: string | null, isLearned?: boolean) => void} Eagerly is told what V8 is about to compile, and null afterwards */

/**
 * @typedef {object} Action
 * @property {Function} main
 * @property {(parameters: unknown) => unknown} entry `main`, bound to the object that holds it
 * @property {(() => unknown) | undefined} beforeSnapshot
 * @property {(() => unknown) | undefined} afterRestore
 * @property {typeof bridge.steps} steps
 */

// What V8 says of module syntax in a script.
const MODULE_SYNTAX = /import statement outside|token 'export'|'import\.meta' outside|await is only valid/;
const MODULE_STATEMENT = /(?:ex|im)port[\s{*](?<=(?:^|[;}])[ \t]*.{7})/m;
const COMMONJS_NAMES = ['exports', 'require', 'module', '__filename', '__dirname'];

/**
 * @param {string} source
 * @param {string} filename
 * @param {string[]} names
 * @returns {Error | undefined}
 */
function syntaxError(source, filename, names) {
  try {
    vm.compileFunction(source, names, { filename });
    return undefined;
  } catch (error) {
    return /** @type {Error} */ (error);
  }
}

/**
 * Runs the rewritten text or, if that does not compile and so none of it ran, the original.
 * @param {(source: string) => unknown} run
 * @param {string} rewritten
 * @param {string} file
 * @param {string[]} names
 */
function runEither(run, rewritten, file, names) {
  try {
    return run(rewritten);
  } catch (error) {
    if (!(error instanceof SyntaxError) || !syntaxError(rewritten, file, names)) throw error;
    const original = readSource(file);
    const own = syntaxError(original, file, names);
    if (own) throw Object.defineProperty(own, 'uncompiledFile', { value: file });
    return run(original);
  }
}

/**
 * Has require() run the rewritten files.
 * @param {string} dir
 * @param {Sources} sources
 * @param {Eagerly} eagerly
 * @param {Set<string>} learned other files to compile whole
 * @returns {() => void} makes later files load as written
 */
function interceptRequire(dir, sources, eagerly, learned) {
  const compile = Module.prototype._compile;
  let active = true;
  /** @type {(this: unknown, source: string, file: string, format?: unknown) => unknown} */
  function intercept(source, file, format) {
    if (!active) return compile.call(this, source, file, format);
    const run = (/** @type {string} */ text) => {
      if (isOwnFile(file, dir)) eagerly(text);
      else eagerly(learned.has(file) ? text : null, true);
      try {
        return compile.call(this, text, file, format);
      } finally {
        eagerly(null);
      }
    };
    const rewritten = sources.get(file);
    sources.delete(file);
    // A require hook such as Babel's may have changed the text, and then the rewrite is of something else.
    const text = source.replace(/^\uFEFF/, '');
    const applies = rewritten !== undefined && (rewritten.slice(0, text.length) === text || text === readSource(file));
    return applies ? runEither(run, rewritten, file, COMMONJS_NAMES) : run(source);
  }
  Module.prototype._compile = intercept;
  return () => {
    active = false;
    if (Module.prototype._compile === intercept) Module.prototype._compile = compile;
  };
}

/**
 * A module's record, as Node.js has it just before it runs the file.
 * @param {string} file
 * @param {object} [parent]
 */
function moduleFor(file, parent) {
  return Object.assign(new Module(file, parent), { filename: file, paths: Module._nodeModulePaths(path.dirname(file)) });
}

/**
 * Stock runs a single file as the body of a function, where it may redeclare `module` and sees `fs` and `path`.
 * @param {string} file
 * @param {string} rewritten
 */
function loadScript(file, rewritten) {
  const script = moduleFor(file, module);
  const run = (/** @type {string} */ text) => {
    const body = text.startsWith('#!') ? `//${text.slice(2)}` : text;
    script._compile(`return (fs, path) => function () {${body}\n}`, file, 'commonjs')(fs, path)();
  };
  runEither(run, rewritten, file, []);
  return script.exports;
}

/**
 * Node.js 18 and 20 can only rewrite an ES module from a loader thread, which is slow to start and could not be
 * reseeded. So the rewritten files stand in on disk while they are read, and are gone before any of them runs.
 * @param {Entry} entry
 * @param {Sources} sources
 * @param {Eagerly} eagerly
 */
async function loadModules(entry, sources, eagerly) {
  const { dir, file } = entry;
  const standIns = new Map([...sources].filter(([name]) => name === file || declaredModule(name, dir)));
  const manifest = path.join(path.dirname(file), 'package.json');
  if (!declaredModule(file, dir)) standIns.set(manifest, '{"type": "module"}');
  const originals = new Map([...standIns.keys()].map((name) => [name, fs.existsSync(name) && fs.readFileSync(name)]));
  const putBack = () => {
    eagerly(null);
    for (const [name, bytes] of originals) {
      if (bytes) fs.writeFileSync(name, bytes);
      else fs.rmSync(name);
    }
    originals.clear();
  };
  bridge.beforeModules = putBack;
  try {
    for (const [name, text] of standIns) fs.writeFileSync(name, text);
    eagerly(standIns.get(file) ?? '');
    const root = `import "data:text/javascript,__fireworks.beforeModules()";
      export * as action from ${JSON.stringify(pathToFileURL(file))};`;
    return await import(`data:text/javascript,${encodeURIComponent(root)}`);
  } catch (error) {
    const nothingRan = originals.size > 0;
    putBack();
    throw (nothingRan && error instanceof SyntaxError && syntaxErrors(entry)[0]?.text) || error;
  }
}

/**
 * @param {Entry} entry
 * @param {Sources} sources
 * @param {Eagerly} eagerly
 * @returns {Promise<any[]>} the objects that may hold the entry point
 */
async function loadExports(entry, sources, eagerly) {
  const { dir, file } = entry;
  const rewritten = sources.get(file) ?? '';
  // Asking V8 first spares the user Node.js's advice to rename the file, and the pattern spares a bundle a second parse.
  const suspect = entry.single && MODULE_STATEMENT.test(rewritten) && syntaxError(rewritten, file, []);
  if (!declaredModule(file, dir) && !(suspect && MODULE_SYNTAX.test(suspect.message))) {
    try {
      if (!entry.single) return [require(file)];
      sources.delete(file);
      return [loadScript(file, rewritten)];
    } catch (/** @type {any} */ error) {
      if (!entry.single || error?.uncompiledFile !== file || !MODULE_SYNTAX.test(error.message)) throw error;
      sources.set(file, rewritten);
    }
  }
  const { action } = await loadModules(entry, sources, eagerly);
  return [action, action.default];
}

/** @param {string} name */
function topLevel(name) {
  try {
    return bridge.topLevel[name]?.();
  } catch (error) {
    if (error instanceof ReferenceError) return undefined;
    throw error;
  }
}

/**
 * @param {Entry} entry
 * @param {Sources} sources
 * @param {Eagerly} eagerly
 * @returns {Promise<Action>}
 */
async function loadAction(entry, sources, eagerly) {
  const roots = await loadExports(entry, sources, eagerly);
  const keys = entry.name.split('.');
  const variables = { [keys[0]]: topLevel('entry') };
  const last = /** @type {string} */ (keys.pop());
  const holders = [variables, ...roots].map((root) => keys.reduce((object, key) => object?.[key], root));
  const holder = holders.find((object) => object?.[last] !== undefined);
  const found = holder?.[last];
  if (typeof found !== 'function') throw `Action entrypoint '${entry.main}' is not a function.`;

  const hook = (/** @type {string} */ name) => {
    const owner = [...holders, ...roots].find((object) => typeof object?.[name] === 'function');
    const value = owner ? owner[name] : topLevel(name);
    return typeof value === 'function' ? value.bind(owner) : undefined;
  };
  return {
    main: found,
    entry: found.bind(holder),
    beforeSnapshot: hook('beforeSnapshot'),
    afterRestore: hook('afterRestore'),
    steps: bridge.steps,
  };
}

module.exports = { COMMONJS_NAMES, interceptRequire, loadAction, moduleFor };
