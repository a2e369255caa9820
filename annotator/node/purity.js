// Decides which functions are pure: no I/O, and no writes except to their own variables and arguments.
'use strict';

const { ESCAPES, METHODS, MUTATORS, ONLY, isPureGlobal } = require('./builtins.js');
const { eachNode, isClass, isFunction, keyOf, lineOf } = require('./source.js');

/** @typedef {import('./source.js').Node} Node */
/** @typedef {import('./origins.js').Origins} Origins */

/**
 * @typedef {object} Findings
 * @property {number} id
 * @property {import('./source.js').Source} source
 * @property {{text: string, line: number} | null} reason why it is not pure
 * @property {{unit: Unit, line: number}[]} uses the other units that it names
 * @property {Map<string, string[]>} outer each dotted path that it reads from outside itself, with its parts
 * @property {Set<string>} names the globals and properties that it names
 * @property {boolean} loops
 * @property {Node[]} closures the functions inside it
 */

/** @typedef {import('./source.js').Definition & Findings} Unit A definition, and what is known of it. */

/** @param {Node} node */
const isCalled = (node) => node.parent.callee === node || node.parent.tag === node;

/** @param {Node} node */
function isAssigned(node) {
  const { parent } = node;
  if (parent.type === 'UpdateExpression' || parent.operator === 'delete') return true;
  if (/^(?:Assignment|ForIn|ForOf)/.test(parent.type)) return parent.left === node;
  return /^(?:ArrayPattern|ObjectPattern|RestElement)$/.test(parent.type);
}

/**
 * Climbs from `a` to the whole of `a.b[c].d`.
 * @param {Node} identifier
 * @returns {{whole: Node, path: string[]}} `path` stops at the first computed key
 */
function memberChain(identifier) {
  let whole = identifier;
  const keys = [];
  for (; whole.parent.type === 'MemberExpression' && whole.parent.object === whole; whole = whole.parent) {
    keys.push(keyOf(whole.parent));
  }
  const computed = keys.indexOf(undefined);
  return { whole, path: /** @type {string[]} */ (computed < 0 ? keys : keys.slice(0, computed)) };
}

/**
 * Whether `this` is an object that the unit's own code made or was handed.
 * @param {Node} node
 * @param {Node} unit
 */
function thisIsLocal(node, unit) {
  for (let at = node.parent; at !== unit; at = at.parent) {
    if (at.type === 'StaticBlock') return false;
    if (at.type === 'PropertyDefinition') return !at.static;
    // Only a method's: a plain function's `this` is the global object in sloppy mode.
    if (isFunction(at) && at.type !== 'ArrowFunctionExpression') return Boolean(at.parent.key) && !at.parent.static;
  }
  return false;
}

/**
 * @param {string[]} path
 * @param {Node} whole
 */
function usesGlobalPurely(path, whole) {
  if (!isPureGlobal(path)) return false;
  if (path.length > 1 || !/^[A-Z]/.test(path[0]) || ['NaN', 'Infinity'].includes(path[0])) return true;
  // An alias of a whole global could be written through, or reach any of its members.
  const { parent } = whole;
  if (whole.type === 'MemberExpression' && whole.computed) return false;
  if (isCalled(whole) || parent.operator === 'instanceof' || parent.superClass === whole) return true;
  if (parent.id?.type === 'ObjectPattern') return !ONLY.has(path[0]);
  return ['Number', 'String', 'Boolean', 'BigInt'].includes(path[0]) && Boolean(parent.arguments);
}

class Examiner {
  #origins;
  #units;
  #methods;

  /**
   * @param {Origins} origins
   * @param {Unit[]} units
   * @param {Set<string>} methods the names of the methods that the action defines
   */
  constructor(origins, units, methods) {
    this.#origins = origins;
    this.#units = new Map(units.map((unit) => [unit.node, unit]));
    this.#methods = methods;
  }

  /**
   * Fills in a unit's findings, keeping the reason that comes first in the file.
   * @param {Unit} unit
   */
  examine(unit) {
    let first = Infinity;
    eachNode(unit.node, (node) => {
      if (/^(?:For|While|DoWhile)/.test(node.type)) unit.loops = true;
      if (isFunction(node) && node !== unit.node) unit.closures.push(node);
      const text = this.#objection(unit, node);
      if (text && node.start < first) {
        first = node.start;
        unit.reason = { text, line: lineOf(node) };
      }
    });
  }

  /**
   * @param {Unit} unit
   * @param {Node} node
   * @returns {string | undefined}
   */
  #objection(unit, node) {
    if (node.async) return node === unit.node ? 'is async' : 'makes an async function';
    if (node.generator && node === unit.node) return 'is a generator';
    switch (node.type) {
      case 'ImportExpression':
        return 'imports a module';
      case 'WithStatement':
        return 'has a with statement';
      case 'PropertyDefinition':
        // The launcher can neither see what such a field holds nor undo a write to it.
        return node.static && node.key.type === 'PrivateIdentifier' ? `keeps state in static ${keyOf(node)}` : undefined;
      case 'MetaProperty':
        return `uses ${node.meta.name}.${node.property.name}`;
      case 'ThisExpression':
      case 'Super':
        return thisIsLocal(node, unit.node) ? undefined : 'uses this';
      case 'Literal':
        return ESCAPES.has(node.value) ? `names the property ${node.value}` : undefined;
      case 'ObjectPattern':
        return node.properties.map((/** @type {Node} */ property) => this.#property(unit, property)).find(Boolean);
      case 'MemberExpression':
        return this.#property(unit, node) ?? this.#methodCall(unit, node);
      case 'Identifier':
        return this.#identifier(unit, node);
      default:
        return undefined;
    }
  }

  /**
   * @param {Unit} unit
   * @param {Node} node
   */
  #property(unit, node) {
    const key = keyOf(node);
    if (key === undefined) return undefined;
    unit.names.add(key);
    return ESCAPES.has(key) ? `reaches shared objects through .${key}` : undefined;
  }

  /**
   * @param {Unit} unit
   * @param {Node} node
   */
  #methodCall(unit, node) {
    const key = keyOf(node);
    if (!isCalled(node) || key === undefined || METHODS.has(key) || this.#methods.has(key)) return undefined;
    const { kind } = this.#origins.of(unit.source, node, []);
    // #identifier judges what is not data.
    return kind === 'data' ? `calls .${key}(), which is not known to be pure` : undefined;
  }

  /**
   * @param {Unit} unit
   * @param {Node} node
   */
  #identifier(unit, node) {
    const reference = unit.source.references.get(node);
    if (!reference) return undefined;
    const variable = reference.resolved;
    const block = /** @type {Node | undefined} */ (variable?.scope.block);
    const inside = block && block.type !== 'Program' && block.start >= unit.node.start && block.end <= unit.node.end;
    // A class's or a function expression's own name is declared inside it, but outlives any call.
    if (inside && (!unit.node.id || variable?.identifiers[0] !== unit.node.id)) return undefined;

    const { whole, path } = memberChain(node);
    const dotted = [node.name, ...path].join('.');
    if (reference.isWrite() || isAssigned(whole)) return `writes to ${dotted}, which is outside it`;
    if (inside) return undefined;
    const origin = this.#origins.of(unit.source, node, path);
    const method = isCalled(whole) && whole !== node ? keyOf(whole) : undefined;
    if (origin.kind !== 'function' && MUTATORS.test(method ?? '')) {
      return `changes ${node.name}, which is outside it, with .${method}()`;
    }

    if (variable || ['exports', 'module'].includes(node.name)) unit.outer.set(dotted, [node.name, ...path]);
    switch (origin.kind) {
      case 'foreign':
        return `uses ${dotted}, from the module ${origin.module}`;
      case 'global':
        for (const name of origin.path) unit.names.add(name);
        // A constant such as `const size = process.env.SIZE` is data by now.
        if (variable && origin.path[1] === 'env' && origin.path.length > 2) return undefined;
        return usesGlobalPurely(origin.path, whole) ? undefined : `uses ${origin.path.slice(0, 2).join('.')}`;
      case 'function': {
        const used = this.#units.get(origin.node);
        if (used) unit.uses.push({ unit: used, line: lineOf(node) });
        return used ? undefined : `uses ${dotted}, which cannot be followed`;
      }
      default:
        if (!isCalled(whole)) return undefined;
        if (method === undefined) return `calls ${dotted}, which is not a function that can be followed`;
        if (origin.foreign && !(method in String.prototype)) return `calls ${dotted}, which comes from a module`;
        return METHODS.has(method) ? undefined : `calls ${dotted}, which is not a function that can be followed`;
    }
  }
}

/**
 * Gives a reason to every unit that is not pure.
 * @param {Unit[]} units
 * @param {Origins} origins
 * @param {Set<string>} methods
 * @param {Node[]} entryPoints
 */
function judge(units, origins, methods, entryPoints) {
  const examiner = new Examiner(origins, units, methods);
  /** @type {Map<Unit, {unit: Unit, line: number}[]>} */
  const users = new Map(units.map((unit) => [unit, []]));
  for (const unit of units) {
    examiner.examine(unit);
    for (const use of unit.uses) users.get(use.unit)?.push({ unit, line: use.line });
    const because = (/** @type {string} */ text) => (unit.reason = { text, line: lineOf(unit.node) });
    if (entryPoints.includes(unit.node)) because('is the entry point, which runs early only on warm-up input');
    else if (unit.method) because('is a method, which is compiled through the functions that make its objects');
    else if (!unit.access && !unit.reason) because('has no name to reach it by');
  }
  // The loop also visits what it appends.
  const impure = units.filter((unit) => unit.reason);
  for (const used of impure) {
    for (const { unit, line } of users.get(used) ?? []) {
      if (unit.reason) continue;
      unit.reason = { text: `uses ${isClass(used.node) ? 'the class ' : ''}${used.name}, which is not a candidate`, line };
      impure.push(unit);
    }
  }
}

module.exports = { judge };
