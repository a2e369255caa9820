// The parts of JavaScript's standard library that a pure function may use: they touch nothing but their arguments.
'use strict';

const TYPED_ARRAYS = [
  ...['Int8Array', 'Uint8Array', 'Uint8ClampedArray', 'Int16Array', 'Uint16Array', 'Int32Array', 'Uint32Array'],
  ...['Float32Array', 'Float64Array', 'BigInt64Array', 'BigUint64Array'],
];

const GLOBALS = new Set([
  ...['undefined', 'NaN', 'Infinity', 'isFinite', 'isNaN', 'parseFloat', 'parseInt'],
  ...['encodeURI', 'encodeURIComponent', 'decodeURI', 'decodeURIComponent'],
  ...['Math', 'JSON', 'Number', 'BigInt', 'String', 'Boolean', 'Symbol', 'Object', 'Array', 'Map', 'Set', 'RegExp', 'Date'],
  ...['Error', 'RangeError', 'SyntaxError', 'TypeError', 'ArrayBuffer', 'DataView', ...TYPED_ARRAYS],
]);

/** The globals of which only some members will do. The rest reach prototypes, or state that the process shares. */
const ONLY = new Map([
  ['Object', ['keys', 'values', 'entries', 'fromEntries', 'assign', 'create', 'is', 'hasOwn']],
  ['Symbol', ['iterator']],
  ['RegExp', []],
  ['Error', []],
]);

/** Properties that lead from any value to objects that the whole process shares. */
const ESCAPES = new Set([
  ...['constructor', 'prototype', '__proto__', 'callee', 'caller'],
  ...['__defineGetter__', '__defineSetter__', '__lookupGetter__', '__lookupSetter__'],
]);

/** Methods that change the object they are called on. */
const MUTATORS = /^(?:push|pop|shift|unshift|splice|sort|reverse|fill|copyWithin|add|delete|clear|set(?:[A-Z]\w+)?)$/;

/** @type {object[]} Those globals, and the prototypes of the values that they make. */
const HOLDERS = [
  ...[...GLOBALS].map((name) => Reflect.get(globalThis, name)).flatMap((value) => [value, value?.prototype]),
  ...[Int8Array, Int8Array.prototype, [].values(), new Map().values(), new Set().values()].map(Object.getPrototypeOf),
].filter((value) => value instanceof Object || value === Object.prototype);

/** The methods of those values, and the ways to call a function. */
const METHODS = new Set([
  ...HOLDERS.filter((holder) => typeof holder === 'object').flatMap((holder) => Object.getOwnPropertyNames(holder)),
  ...['call', 'apply', 'bind'],
]);

/** @param {string[]} path a global and the properties read from it */
function isPureGlobal([name, member]) {
  return GLOBALS.has(name) && (member === undefined || (ONLY.get(name)?.includes(member) ?? true));
}

module.exports = { ESCAPES, GLOBALS, HOLDERS, METHODS, MUTATORS, ONLY, TYPED_ARRAYS, isPureGlobal };
