// Signatures: all that is kept of a call's arguments. They hold types, shapes and coarse ranges, and never a value.
//
// A signature is a JSON list of types. A type is one of
//   "undefined", "null", "boolean", "float"
//   "wide"                                     an integer past V8's small ones
//   ["int", range], ["negative", range]        a small integer
//   ["bigint", range], ["text", range of its length], ["digits", the type of the number that the text spells]
//   ["smi" | "double" | "any", range of its length, element, holey]   an array, by how V8 stores it
//   ["Map", range of its size, [key, value]], ["Set" | a typed array's name, range of its size, element]
//   {property: type}                           with only those properties that the action's source names
// Range r holds the numbers below 8 * 16 ** r that no smaller range does.
'use strict';

const { types } = require('node:util');
const { TYPED_ARRAYS } = require('../../../annotator/node/builtins.js');
const { elementsKind, isHoley } = require('./v8.js');

// Saved before any action can replace them.
const { parse, stringify } = JSON;
const { getOwnPropertyDescriptor, getPrototypeOf } = Object;

/** @typedef {any} Type */

const MAX_BYTES = 400;
const MAX_DEPTH = 4;
const MAX_PROPERTIES = 16;
const MAX_VALUES = 256;
const SAMPLES = 4;
const TOP_RANGE = 7;
const SCALARS = ['undefined', 'null', 'boolean', 'float', 'wide'];
const ARRAYS = ['smi', 'double', 'any'];
const MAX_DIGITS = 20;
const TYPED_NAMES = new Map(TYPED_ARRAYS.map((name) => [Reflect.get(globalThis, name).prototype, name]));
TYPED_NAMES.set(Buffer.prototype, 'Buffer');

/** @param {number} range */
const rangeEnd = (range) => 8 * 16 ** range;

/** @param {number | bigint} magnitude */
function rangeOf(magnitude) {
  let range = 0;
  while (range < TOP_RANGE && magnitude >= rangeEnd(range)) range++;
  return range;
}

/** @param {string} text */
const isDigits = (text) => text.length > 0 && text.length <= MAX_DIGITS && [...text].every((c) => c >= '0' && c <= '9');

/**
 * Uses no regular expression, as a match inside a probe would overwrite the action's `RegExp.$1`.
 * @param {string} text
 */
function spellsNumber(text) {
  if (text.length > 2 * MAX_DIGITS + 2) return false;
  const [start, point] = [text[0] === '-' ? 1 : 0, text.indexOf('.')];
  return point < 0 ? isDigits(text.slice(start)) : isDigits(text.slice(start, point)) && isDigits(text.slice(point + 1));
}

/**
 * @param {number} value
 * @returns {Type}
 */
function numberType(value) {
  if (!Number.isInteger(value)) return 'float';
  if (Math.abs(value) >= 2 ** 31) return 'wide';
  return [value < 0 ? 'negative' : 'int', rangeOf(Math.abs(value))];
}

/**
 * One type to stand for two elements of a collection.
 * @param {Type} a
 * @param {Type} b
 * @returns {Type}
 */
function merge(a, b) {
  if (a === 'float' || b === 'float') return 'float';
  if (a === 'wide' || b === 'wide') return 'wide';
  if (typeof a === 'string' || typeof b === 'string') return typeof a === 'string' ? b : a;
  if (!Array.isArray(a)) {
    return Object.fromEntries(Object.keys(a).map((key) => [key, Object.hasOwn(b, key) ? merge(a[key], b[key]) : a[key]]));
  }
  const integers = [a[0], b[0]].every((kind) => kind === 'int' || kind === 'negative');
  if (integers) return [a[0] === 'int' ? b[0] : a[0], Math.max(a[1], b[1])];
  if (a[0] !== b[0] || a[0] === 'Map') return a;
  if (a[0] === 'digits') return ['digits', merge(a[1], b[1])];
  return [a[0], Math.max(a[1], b[1]), ...(a.length > 2 ? [merge(a[2], b[2]), ...a.slice(3)] : [])];
}

/** Reads values without running any getter, trap or iterator of the action's. */
class Describer {
  /** Whether every value so far is one that could be made again. */
  complete = true;
  #left = MAX_VALUES;
  #names;

  /** @param {Set<string>} names */
  constructor(names) {
    this.#names = names;
  }

  /**
   * @param {any} value
   * @param {number} depth
   * @returns {Type}
   */
  type(value, depth) {
    switch (typeof value) {
      case 'number':
        return numberType(value);
      case 'string':
        return spellsNumber(value) ? ['digits', numberType(Number(value))] : ['text', rangeOf(value.length)];
      case 'bigint':
        return ['bigint', rangeOf(value < 0n ? -value : value)];
      case 'undefined':
      case 'boolean':
        return typeof value;
      case 'object':
        // Null is what ends a list or a tree, so it stands for what lies too deep.
        if (value === null || depth >= MAX_DEPTH || --this.#left < 0) return 'null';
        return types.isProxy(value) ? this.#unknown() : this.#object(value, depth + 1);
      default:
        return this.#unknown();
    }
  }

  #unknown() {
    this.complete = false;
    return 'null';
  }

  /**
   * @param {object} object
   * @param {string | number} key
   * @param {number} depth
   */
  #property(object, key, depth) {
    const property = getOwnPropertyDescriptor(object, key);
    return property && !('value' in property) ? this.#unknown() : this.type(property?.value, depth);
  }

  /**
   * @param {ArrayLike<unknown>} list
   * @param {number} depth
   */
  #element(list, depth) {
    const count = Math.min(SAMPLES, list.length);
    let type = 'undefined';
    for (let i = 0; i < count; i++) {
      type = merge(type, this.#property(list, Math.floor(((i + 0.5) * list.length) / count), depth));
    }
    return type;
  }

  /**
   * @param {any} value
   * @param {number} depth
   * @returns {Type}
   */
  #object(value, depth) {
    const prototype = getPrototypeOf(value);
    if (prototype === Array.prototype && Array.isArray(value)) {
      return [elementsKind(value), rangeOf(value.length), this.#element(value, depth), isHoley(value)];
    }
    if (types.isTypedArray(value) && TYPED_NAMES.has(prototype)) {
      return [TYPED_NAMES.get(prototype), rangeOf(value.length), this.#element(value, depth)];
    }
    if (prototype === Set.prototype && types.isSet(value)) {
      return ['Set', rangeOf(value.size), this.type(value.values().next().value, depth)];
    }
    if (prototype === Map.prototype && types.isMap(value)) {
      const [key, item] = value.entries().next().value ?? [];
      return ['Map', rangeOf(value.size), [this.type(key, depth), this.type(item, depth)]];
    }
    if (prototype !== Object.prototype) return this.#unknown();
    const keys = Object.keys(value);
    // An object with this many keys is a table, and which keys it has is the caller's data.
    if (keys.length > MAX_PROPERTIES) return {};
    const named = keys.filter((key) => this.#names.has(key) && key !== '__proto__');
    return Object.fromEntries(named.map((key) => [key, this.#property(value, key, depth)]));
  }
}

/**
 * @param {unknown[]} args
 * @param {Set<string>} names the property names that may be kept
 * @returns {string | undefined} nothing if such arguments cannot be made up, as functions and instances cannot
 */
function describe(args, names) {
  for (let depth = 0; depth < MAX_DEPTH; depth++) {
    const describer = new Describer(names);
    const signature = stringify(args.map((value) => describer.type(value, depth)));
    if (!describer.complete) break;
    if (Buffer.byteLength(signature) <= MAX_BYTES) return signature;
  }
  return undefined;
}

/**
 * @param {any} type
 * @param {Set<string>} names
 * @returns {boolean}
 */
function isType(type, names) {
  if (typeof type !== 'object' || type === null) return SCALARS.includes(type);
  if (!Array.isArray(type)) {
    return Object.keys(type).every((key) => names.has(key) && key !== '__proto__' && isType(type[key], names));
  }
  const [kind, range, element] = type;
  if (kind === 'digits') return isType(range, names) && /^(?:float|wide|int|negative)$/.test([range].flat()[0]);
  if (!Number.isInteger(range) || range < 0 || range > TOP_RANGE) return false;
  if (kind === 'Map') return Array.isArray(element) && isType(element[0], names) && isType(element[1], names);
  if ([...ARRAYS, 'Set', ...TYPED_NAMES.values()].includes(kind)) return isType(element, names);
  return ['int', 'negative', 'bigint', 'text'].includes(kind);
}

/**
 * Signatures come back from the host, where an earlier guest may have put anything.
 * @param {unknown} signature
 * @param {Set<string>} names
 * @returns {Type[] | undefined}
 */
function parseSignature(signature, names) {
  try {
    const list = typeof signature === 'string' && signature.length <= MAX_BYTES && parse(signature);
    return Array.isArray(list) && list.every((type) => isType(type, names)) ? list : undefined;
  } catch {
    return undefined;
  }
}

module.exports = { ARRAYS, describe, parseSignature, rangeEnd };
