// Rewrites a file so that the launcher can reach its functions and watch their calls. No line of the file moves.
//
// A probe is one test of a global, which optimised code does with a single load. The launcher sets that global for a
// few calls in an activation, and it is zero for the rest.
'use strict';

const { compileFunction } = require('node:vm');
const MagicString = /** @type {typeof import('magic-string').default} */ (/** @type {unknown} */ (require('magic-string')));
const { eachNode, isClass, parse } = require('./source.js');

/** @typedef {import('./source.js').Node} Node */
/** @typedef {import('./purity.js').Unit} Unit */

const OPEN = '/*fireworks*/';
const CLOSE = '/*end*/';
// People write no line of code this long.
const MINIFIED_LINE = 1000;

/**
 * The global that arms a unit's probe.
 * @param {number} id
 */
const probeSwitch = (id) => `__fireworksWatch${id}`;

/**
 * The global that counts down the calls of a unit's closures, whose heat V8 cannot be asked about.
 * @param {number} id
 */
const closureCounter = (id) => `__fireworksCalls${id}`;

/**
 * A function's text as its author wrote it. This runs inside activations, where a regular expression would overwrite the
 * action's `RegExp.$1`.
 * @param {string} text
 */
function stripProbes(text) {
  const [first, ...rest] = text.split(OPEN);
  const kept = rest.map((part) => {
    if (part[0] === ')') return part.slice(1);
    const close = part.indexOf(CLOSE);
    return close < 0 ? OPEN + part : part.slice(close + CLOSE.length);
  });
  return first + kept.join('');
}

/**
 * An expression for the argument that a parameter was bound from, or for as much of it as was bound.
 * @param {Node | null} parameter
 * @returns {string}
 */
function argumentOf(parameter) {
  switch (parameter?.type) {
    case 'Identifier':
      return parameter.name;
    case 'AssignmentPattern':
      return argumentOf(parameter.left);
    case 'RestElement':
      return `...${argumentOf(parameter.argument)}`;
    case 'ArrayPattern':
      return `[${parameter.elements.map(argumentOf).join(', ')}]`;
    case 'ObjectPattern': {
      /** @type {Node[]} */
      const named = parameter.properties.filter((/** @type {Node} */ p) => p.key?.name && !p.computed);
      return `{${named.map(({ key, value }) => `${key.name}: ${argumentOf(value)}`).join(', ')}}`;
    }
    default:
      return 'void 0';
  }
}

/**
 * Whether a probe's arguments can be read without running or breaking anything. Spreading a rest parameter cannot be:
 * it goes through an iterator, and needs as much stack again.
 * @param {Node} fn
 */
function canProbe(fn) {
  return !isClass(fn) && !fn.generator && !fn.params.some((/** @type {Node} */ p) => argumentOf(p).includes('...'));
}

/**
 * Whether binding a function's parameters, which comes before its probe, runs none of the action's code.
 * @param {Node} fn
 */
function hasInertParameters(fn) {
  let inert = true;
  for (const parameter of fn.params) {
    eachNode(parameter, ({ type }) => (inert &&= /^(?:Identifier|Literal|\w+Pattern|(?:Object|Array)Expression)$/.test(type)));
  }
  return inert;
}

/**
 * @param {import('magic-string').default} output
 * @param {Node} body a function's block, or an arrow's expression
 * @param {string} expression
 */
function runFirst(output, body, expression) {
  if (body.type !== 'BlockStatement') {
    output.appendLeft(body.start, `${OPEN}(${expression}, ${CLOSE}`).appendLeft(body.end, `${OPEN})`);
    return;
  }
  const directive = body.body.findLast((/** @type {Node} */ statement) => statement.directive !== undefined);
  output.appendLeft(directive?.end ?? body.start + 1, `${OPEN}${directive ? ';' : ''}${expression};${CLOSE}`);
}

/**
 * Hands the launcher getters, so that it does not matter what has been defined yet.
 * @param {Unit[]} units
 * @param {string} separator
 */
function registration(units, separator) {
  const lines = units.map((unit) => {
    const roots = unit.reason ? [] : [...new Set([...unit.outer.values()].map(([root]) => root))];
    const outer = roots.map((root) => `${root}: () => ${root}`).join(', ');
    return `__fireworks.define(${unit.id}, () => ${unit.access}${outer && `, { ${outer} }`})`;
  });
  return lines.join(separator);
}

/**
 * Whether a probe has moved code whose column matters. A source map finds the author's code by line and column, and a
 * minified file may have a map that it does not name, which a service such as Sentry applies later.
 * @param {string} original
 * @param {string} rewritten
 */
function breaksSourceMap(original, rewritten) {
  const hasMap = /\/[/*][#@]\s*sourceMappingURL=/.test(original);
  const lines = rewritten.split('\n');
  return original.split('\n').some((line, at) => (hasMap || line.length > MINIFIED_LINE) && !lines[at].startsWith(line.trimEnd()));
}

/**
 * Throws if the result would not parse, or would mislead a source map.
 * @param {import('./source.js').Source} source
 * @param {Unit[]} units
 * @param {Set<Unit>} probed
 */
function rewrite(source, units, probed) {
  if (/['"]use asm['"]/.test(source.text)) throw new Error('a probe would make its asm.js invalid');
  const output = new MagicString(source.text);
  /** @type {Map<Node, Unit[]>} */
  const blocks = new Map();
  for (const unit of units) {
    if (probed.has(unit)) {
      const args = [unit.id, ...unit.node.params.map(argumentOf)].join(', ');
      runFirst(output, unit.node.body, `${probeSwitch(unit.id)} && __fireworks.see(${args})`);
    } else if (unit.reason) {
      continue;
    }
    for (const closure of unit.reason ? [] : unit.closures) {
      runFirst(output, closure.body, `${closureCounter(unit.id)} && ${closureCounter(unit.id)}--`);
    }
    if (!blocks.has(unit.block)) blocks.set(unit.block, []);
    blocks.get(unit.block)?.push(unit);
  }
  for (const [block, defined] of blocks) {
    if (block !== source.ast) runFirst(output, block, registration(defined, ';'));
    else output.append(`\n// Added by fireworks: the functions that it may compile.\n;${registration(defined, ';\n')};`);
  }
  const text = output.toString();
  if (breaksSourceMap(source.text, text)) throw new Error('a probe would move columns that a source map relies on');
  // V8 checks a script many times faster than acorn, but has no way to check a module without loading it.
  if (blocks.size > 0 && source.isModule) parse(text, true);
  else if (blocks.size > 0) compileFunction(text);
  return text;
}

module.exports = { canProbe, closureCounter, hasInertParameters, probeSwitch, rewrite, stripProbes };
