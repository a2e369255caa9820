// Follows a name back through constants, imports and exports to what it stands for, across an action's own files.
//
// This is a forecast. Before anything runs on synthetic input, the launcher checks the values that the names really hold.
'use strict';

const { isClass, isFunction, keyOf, requiredName } = require('./source.js');

/** @typedef {import('./source.js').Node} Node */
/** @typedef {import('./source.js').Source} Source */
/** @typedef {import('./source.js').Variable} Variable */

/**
 * @typedef {{kind: 'function', node: Node}
 *   | {kind: 'global', path: string[]}
 *   | {kind: 'foreign', module: string}
 *   | {kind: 'data', foreign?: boolean}} Origin `foreign` data was made by a package or by Node.js.
 */

/** @type {Origin} */
const DATA = { kind: 'data' };
// Ends cycles of aliases and re-exports.
const MAX_STEPS = 200;

/**
 * The keys that lead to a name inside a destructuring pattern.
 * @param {Node} pattern
 * @param {Node} name
 * @returns {string[] | undefined}
 */
function pathInPattern(pattern, name) {
  if (pattern === name) return [];
  for (const property of pattern.properties ?? []) {
    const key = keyOf(property);
    const rest = key !== undefined && pathInPattern(property.value, name);
    if (rest) return [key, ...rest];
  }
  return undefined;
}

class Origins {
  #steps = 0;
  #imported;

  /** @param {(from: Source, name: string) => Source | 'data' | undefined} imported undefined for what is not analysed */
  constructor(imported) {
    this.#imported = imported;
  }

  /**
   * What `node.path[0].path[1]…` stands for.
   * @param {Source} source
   * @param {Node} node
   * @param {string[]} path
   */
  of(source, node, path) {
    this.#steps = 0;
    return this.#expression(source, node, path);
  }

  /**
   * @param {Source} source
   * @param {string[]} path the entry point
   * @returns {Origin[]} what it stands for as an export, and as a top-level name
   */
  ofEntry(source, path) {
    this.#steps = 0;
    const variable = source.topLevel(path[0]);
    const exported = [this.#export(source, path), this.#export(source, ['default', ...path])];
    return variable ? [...exported, this.#variable(source, variable, path.slice(1))] : exported;
  }

  /**
   * @param {Source} source
   * @param {Node} node
   * @param {string[]} path
   * @returns {Origin}
   */
  #expression(source, node, path) {
    if (++this.#steps > MAX_STEPS) return DATA;
    if (isClass(node)) {
      const member = node.body.body.findLast((/** @type {Node} */ m) => m.static && m.kind === 'method' && keyOf(m) === path[0]);
      return { kind: 'function', node: (path.length > 0 && member?.value) || node };
    }
    if (isFunction(node)) return { kind: 'function', node };
    switch (node.type) {
      case 'Identifier': {
        const variable = source.references.get(node)?.resolved;
        if (variable) return this.#variable(source, variable, path);
        if (node.name === 'exports') return this.#export(source, path);
        if (node.name === 'module' && path[0] === 'exports') return this.#export(source, path.slice(1));
        return { kind: 'global', path: [node.name, ...path] };
      }
      case 'MemberExpression': {
        const key = keyOf(node);
        return key === undefined ? DATA : this.#expression(source, node.object, [key, ...path]);
      }
      case 'AssignmentExpression':
        return this.#expression(source, node.right, path);
      case 'ObjectExpression': {
        const property = path.length > 0 && node.properties.findLast((/** @type {Node} */ p) => keyOf(p) === path[0]);
        return property ? this.#expression(source, property.value, path.slice(1)) : DATA;
      }
      case 'CallExpression':
      case 'NewExpression':
        return this.#call(source, node, path);
      default:
        return DATA;
    }
  }

  /**
   * @param {Source} source
   * @param {Node} node
   * @param {string[]} path
   * @returns {Origin}
   */
  #call(source, node, path) {
    // TypeScript and Babel pass require()'s result through a helper.
    const interop = /^_+(?:import|interop|toESM)/.test(node.callee.name ?? '') && node.arguments[0];
    const name = requiredName(interop || node);
    if (name) return this.#module(source, name, path);
    const maker = this.#expression(source, node.callee, []);
    return { kind: 'data', foreign: maker.kind === 'foreign' || (maker.kind === 'data' && maker.foreign) };
  }

  /**
   * @param {Source} source
   * @param {Variable} variable
   * @param {string[]} path
   * @returns {Origin}
   */
  #variable(source, variable, path) {
    if (variable.defs.length !== 1 || variable.references.some((use) => use.isWrite() && !use.init)) return DATA;
    /** @type {any} */
    const { type, node, parent, name } = variable.defs[0];
    if (type === 'FunctionName' || type === 'ClassName') return this.#expression(source, node, path);
    if (type === 'ImportBinding') {
      const imported = node.type === 'ImportDefaultSpecifier' ? 'default' : (node.imported?.name ?? node.imported?.value);
      return this.#module(source, parent.source.value, imported ? [imported, ...path] : path);
    }
    const keys = type === 'Variable' && node.init && pathInPattern(node.id, name);
    return keys ? this.#expression(source, node.init, [...keys, ...path]) : DATA;
  }

  /**
   * @param {Source} from
   * @param {string} name
   * @param {string[]} path
   * @returns {Origin}
   */
  #module(from, name, path) {
    const source = this.#imported(from, name);
    if (!source) return { kind: 'foreign', module: name };
    return source === 'data' ? DATA : this.#export(source, path);
  }

  /**
   * @param {Source} source
   * @param {string[]} path
   * @returns {Origin}
   */
  #export(source, path) {
    if (++this.#steps > MAX_STEPS) return DATA;
    const named = source.exports.get(path[0]);
    const found = named ?? source.exports.get('');
    const interop = path[0] === 'default' && !source.isModule;
    const rest = named || interop ? path.slice(1) : path;
    if (found && 'node' in found) return this.#expression(source, found.node, rest);
    if (found) return this.#module(source, found.from, found.name ? [found.name, ...rest] : rest);
    if (interop) return this.#export(source, rest);
    return source.reexports.map((name) => this.#module(source, name, path)).find(({ kind }) => kind !== 'data') ?? DATA;
  }
}

module.exports = { Origins };
