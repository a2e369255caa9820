// One parsed file: its scopes, what it imports and exports, and the functions that it defines once and can name.
'use strict';

const acorn = require('acorn');
const walk = require('acorn-walk');
const eslintScope = require('eslint-scope');

/** @typedef {acorn.Node & Record<string, any>} Node an ESTree node, with `parent` added */
/** @typedef {import('eslint').Scope.Reference} Reference */
/** @typedef {import('eslint').Scope.Variable} Variable */

/**
 * @typedef {object} Definition A function or class that exists once for each load of its file.
 * @property {string} name
 * @property {string} access an expression that gives its value, or empty if none does
 * @property {Node} node
 * @property {Node} block the program, or the body of the immediately invoked function, in which `access` is valid
 * @property {Variable} [variable] its variable, if that is the only way to reach it
 * @property {boolean} [method] it needs an instance of its class
 */

/** @typedef {{node: Node} | {from: string, name?: string}} Export an expression, or another module or one of its names */

/** @param {Node} node */
const isFunction = (node) => node.type.includes('Function');
/** @param {Node} node */
const isClass = (node) => node.type === 'ClassDeclaration' || node.type === 'ClassExpression';
/** @param {Node} node */
const lineOf = (node) => node.loc?.start.line ?? 0;

/**
 * @param {Node} node
 * @param {(node: Node) => void} visit
 */
function eachNode(node, visit) {
  walk.full(node, /** @type {(node: acorn.Node) => void} */ (visit));
}

/**
 * The name in `a.name`, `a['name']` or `{name: a}`.
 * @param {Node} node
 * @returns {string | undefined}
 */
function keyOf(node) {
  const key = node.property ?? node.key;
  if (key?.type === 'PrivateIdentifier') return `#${key.name}`;
  if (key?.type === 'Identifier' && !node.computed) return key.name;
  return typeof key?.value === 'string' ? key.value : undefined;
}

/**
 * The names in `a.b.c`.
 * @param {Node} node
 * @returns {string[] | undefined}
 */
function dottedPath(node) {
  if (node.type === 'Identifier') return [node.name];
  if (node.type !== 'MemberExpression' || node.computed) return undefined;
  const object = dottedPath(node.object);
  return object && [...object, node.property.name];
}

/**
 * @param {Node} node
 * @returns {string | undefined} the `name` of `require('name')`
 */
function requiredName(node) {
  const name = node.type === 'CallExpression' && node.callee.name === 'require' && node.arguments[0]?.value;
  return typeof name === 'string' ? name : undefined;
}

/**
 * @param {string} text
 * @param {boolean} isModule
 * @returns {Node}
 */
function parse(text, isModule) {
  return acorn.parse(text, {
    ecmaVersion: 'latest',
    sourceType: isModule ? 'module' : 'script',
    allowReturnOutsideFunction: !isModule,
    locations: true,
    ranges: true,
  });
}

/**
 * Parses a file that nothing declares to be an ES module. Of two errors, the later is the one its author would see.
 * @param {string} text
 */
function parseEither(text) {
  try {
    return parse(text, false);
  } catch (/** @type {any} */ asScript) {
    try {
      return parse(text, true);
    } catch (/** @type {any} */ asModule) {
      throw asModule.pos > asScript.pos ? asModule : asScript;
    }
  }
}

class Source {
  /** @type {Map<Node, Reference>} */
  references = new Map();
  /** @type {Definition[]} */
  definitions = [];
  /** @type {Map<string, Export>} by name; the empty name is `module.exports` itself */
  exports = new Map();
  /** @type {string[]} the modules of `export * from` */
  reexports = [];
  /** @type {Set<string>} */
  imports = new Set();
  /** @type {Set<string>} every property name that the text spells out */
  names = new Set();
  /** @type {Set<string>} the names of the methods that its classes and object literals define */
  methods = new Set();
  #scopes;

  /**
   * @param {string} file
   * @param {string} text
   * @param {boolean} declaredModule
   */
  constructor(file, text, declaredModule) {
    this.file = file;
    this.text = text;
    this.ast = declaredModule ? parse(text, true) : parseEither(text);
    this.isModule = this.ast.sourceType === 'module';
    this.#scopes = eslintScope.analyze(/** @type {any} */ (this.ast), {
      ecmaVersion: 2024,
      sourceType: this.isModule ? 'module' : 'script',
      nodejsScope: !this.isModule,
      ignoreEval: true,
    });
    for (const scope of this.#scopes.scopes) {
      for (const reference of scope.references) this.references.set(/** @type {any} */ (reference.identifier), reference);
    }
    walk.fullAncestor(this.ast, (node, _, ancestors) => this.#index(node, ancestors.at(-2)));
    this.#readBlock(this.ast);
  }

  /**
   * @param {string} name
   * @returns {Variable | undefined}
   */
  topLevel(name) {
    return this.#scopes.scopes[1].set.get(name);
  }

  /**
   * @param {Node} node
   * @param {Node | undefined} parent
   */
  #index(node, parent) {
    node.parent = parent;
    for (const keyed of node.type === 'ObjectPattern' ? node.properties : [node]) {
      const key = keyOf(keyed);
      if (key === undefined) continue;
      this.names.add(key);
      if (keyed.value && isFunction(keyed.value)) this.methods.add(key);
    }
    const imported = node.type === 'ImportExpression' ? undefined : (node.source?.value ?? requiredName(node));
    if (imported) this.imports.add(imported);
  }

  /** @param {Node} block */
  #readBlock(block) {
    for (const statement of block.body) {
      if (statement.type.startsWith('Export')) this.#readExport(statement);
      const node = statement.declaration ?? statement;
      if (node.type === 'VariableDeclaration') {
        for (const declarator of node.declarations) {
          if (!declarator.init) continue;
          const variable = statement === node ? this.#scopes.getDeclaredVariables(declarator)[0] : undefined;
          if (declarator.id.name) this.#define(declarator.id.name, declarator.init, block, variable);
          else this.#readExpression(declarator.init, block);
        }
      } else if (isFunction(node) || isClass(node)) {
        const variable = statement === node ? this.#scopes.getDeclaredVariables(node)[0] : undefined;
        if (node.id && node.type.endsWith('Declaration')) this.#define(node.id.name, node, block, variable);
        else this.definitions.push({ name: 'default', access: '', node, block });
      } else if (node.type === 'ExpressionStatement') {
        this.#readExpression(node.expression, block);
      }
    }
  }

  /**
   * Looks for assignments, and for the immediately invoked functions that bundlers wrap code in.
   * @param {Node} node
   * @param {Node} block
   */
  #readExpression(node, block) {
    if (node.type === 'SequenceExpression') {
      for (const part of node.expressions) this.#readExpression(part, block);
    } else if (node.type === 'UnaryExpression') {
      this.#readExpression(node.argument, block);
    } else if (node.type === 'CallExpression') {
      const callee = keyOf(node.callee) === 'call' ? node.callee.object : node.callee;
      if (isFunction(callee) && !callee.expression) this.#readBlock(callee.body);
    } else if (node.type === 'AssignmentExpression' && node.operator === '=') {
      const access = dottedPath(node.left)?.join('.');
      if (!access) return;
      const exported = /^(?:module\.exports|exports(?=\.))(?:\.([^.]+))?$/.exec(access);
      if (exported) this.exports.set(exported[1] ?? '', { node: node.right });
      this.#define(access, node.right, block);
    }
  }

  /**
   * @param {string} access
   * @param {Node} node
   * @param {Node} block
   * @param {Variable} [variable]
   */
  #define(access, node, block, variable) {
    const name = access.replace(/^(?:module\.)?exports\./, '');
    if (isFunction(node) || isClass(node)) {
      this.definitions.push({ name, access, node, block, variable, method: access.includes('.prototype.') });
    }
    if (!isClass(node) && node.type !== 'ObjectExpression') {
      this.#readExpression(node, block);
      return;
    }
    for (const member of node.properties ?? node.body.body) {
      const plain = member.value && member.key.type === 'Identifier' && !member.computed;
      if (!plain || ['get', 'set', 'constructor'].includes(member.kind)) continue;
      if (!isClass(node) || member.static) this.#define(`${access}.${member.key.name}`, member.value, block);
      else if (member.kind === 'method') this.#define(`${access}.prototype.${member.key.name}`, member.value, block);
    }
  }

  /** @param {Node} statement */
  #readExport(statement) {
    const { declaration, source } = statement;
    const nameOf = (/** @type {Node} */ node) => node.name ?? node.value;
    if (statement.type === 'ExportAllDeclaration') {
      if (statement.exported) this.exports.set(nameOf(statement.exported), { from: source.value });
      else this.reexports.push(source.value);
    } else if (statement.type === 'ExportDefaultDeclaration') {
      this.exports.set('default', { node: declaration });
    } else if (declaration) {
      for (const { id, init } of declaration.declarations ?? [{ id: declaration.id, init: declaration }]) {
        if (id.name && init) this.exports.set(id.name, { node: init });
      }
    } else {
      for (const { local, exported } of statement.specifiers) {
        this.exports.set(nameOf(exported), source ? { from: source.value, name: nameOf(local) } : { node: local });
      }
    }
  }
}

module.exports = { Source, parse, eachNode, isFunction, isClass, keyOf, lineOf, requiredName };
