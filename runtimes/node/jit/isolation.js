// Makes sure that a synthetic call leaves no trace. The annotator judged a function by its text; this looks at what the
// names in that text really hold, and saves the data among them so that a write through an alias can be undone.
'use strict';

const { types } = require('node:util');
const { GLOBALS, HOLDERS, isPureGlobal } = require('../../../annotator/node/builtins.js');

const { getOwnPropertyDescriptor, getPrototypeOf, ownKeys } = Reflect;

/** @typedef {import('./functions.js').Functions} Functions */
/** @typedef {import('./functions.js').Tracked} Tracked */
/** @typedef {{changed: () => boolean, restore: () => void}} Saved */

const MAX_PROPERTIES = 200_000;
const MAX_BUFFER_BYTES = 16 * 1024 * 1024;
// The language calls these without their being named.
const IMPLICIT = ['toString', 'valueOf', 'next', 'exec', Symbol.iterator, Symbol.toPrimitive];
const FUNCTION_PROPERTIES = ['length', 'name', 'arguments', 'caller', 'constructor'];
// How compilers write a re-export.
const FORWARDING_GETTER = /^[\w\s]*\(\)\s*(?:\{\s*return [\w$.[\]]+;?\s*\}|=>\s*[\w$.]+)$/;
/** @type {unknown[]} */
const PLAIN = [null, Object.prototype, Array.prototype, RegExp.prototype];

/** @type {Map<object, Map<PropertyKey, unknown>>} */
const originals = new Map();
/** @type {Set<unknown>} */
const pureBuiltins = new Set();

/**
 * @param {object} holder
 * @param {PropertyKey} key
 */
function peek(holder, key) {
  const property = getOwnPropertyDescriptor(holder, key);
  return property?.get ?? property?.value;
}

/** Call before any of the action's code loads, and after the launcher's own replacements. */
function recordBuiltins() {
  for (const holder of HOLDERS) originals.set(holder, new Map(ownKeys(holder).map((key) => [key, peek(holder, key)])));
  originals.set(globalThis, new Map([...GLOBALS].map((name) => [name, peek(globalThis, name)])));
  for (const name of GLOBALS) {
    const value = peek(globalThis, name);
    pureBuiltins.add(value);
    for (const [key, member] of originals.get(value) ?? []) {
      if (typeof member === 'function' && isPureGlobal([name, String(key)])) pureBuiltins.add(member);
    }
  }
}

/**
 * Whether the action has left these builtins alone. A Math.random of its own choosing, for one, must not be advanced.
 * @param {string[]} names
 */
function builtinsIntact(names) {
  const keys = [...names, ...IMPLICIT, ...(names.includes('JSON') ? ['toJSON'] : [])];
  return [...originals].every(([holder, values]) =>
    keys.every((key) => (holder === globalThis && !values.has(key)) || Object.is(peek(holder, key), values.get(key))),
  );
}

/**
 * @param {unknown[]} a
 * @param {unknown[]} b
 */
const sameItems = (a, b) => a.length === b.length && a.every((item, i) => Object.is(item, b[i]));

/**
 * @param {ArrayBufferLike} buffer
 * @returns {Saved}
 */
function saveBuffer(buffer) {
  const live = Buffer.from(buffer);
  // Not from Buffer's shared pool, which may itself be saved, and would take the copy with it when restored.
  const copy = Buffer.alloc(live.length);
  live.copy(copy);
  return { changed: () => !copy.equals(live), restore: () => void copy.copy(live) };
}

/**
 * @param {Map<unknown, unknown> | Set<unknown>} collection
 * @returns {Saved}
 */
function saveCollection(collection) {
  const entries = [...collection.entries()];
  return {
    changed: () => !sameItems([...collection.entries()].flat(), entries.flat()),
    restore() {
      collection.clear();
      for (const [key, value] of entries) {
        if (types.isMap(collection)) collection.set(key, value);
        else collection.add(key);
      }
    },
  };
}

/**
 * @param {object} object
 * @param {Map<PropertyKey, PropertyDescriptor>} properties
 * @returns {Saved}
 */
function saveProperties(object, properties) {
  const keys = [...properties.keys()];
  return {
    changed: () =>
      !sameItems(ownKeys(object), keys) ||
      keys.some((key) => !Object.is(getOwnPropertyDescriptor(object, key)?.value, properties.get(key)?.value)),
    restore() {
      // Deleting from the last back to the first that is out of place restores the order, and keeps the object fast.
      const now = ownKeys(object);
      const firstMoved = now.findIndex((key, i) => key !== keys[i]);
      for (const key of firstMoved < 0 ? [] : now.slice(firstMoved).reverse()) Reflect.deleteProperty(object, key);
      for (const [key, property] of properties) Reflect.defineProperty(object, key, property);
    },
  };
}

/** Everything outside itself that a function can reach. */
class Reach {
  /** @type {Saved[]} */
  saved = [];
  /** @type {Set<unknown>} grows while it is iterated */
  #values = new Set();
  #properties = MAX_PROPERTIES;
  #bytes = MAX_BUFFER_BYTES;
  #functions;

  /** @param {Functions} functions */
  constructor(functions) {
    this.#functions = functions;
  }

  /**
   * @param {Function} root
   * @returns {boolean} whether it is all pure functions and plain data
   */
  explore(root) {
    this.#values.add(root);
    for (const value of this.#values) {
      if (pureBuiltins.has(value)) continue;
      if (types.isProxy(value)) return false;
      if (!(typeof value === 'function' ? this.#function(value) : this.#data(value))) return false;
    }
    return true;
  }

  /** @param {unknown} value */
  #add(value) {
    if (Object(value) === value) this.#values.add(value);
  }

  /** @param {Function} fn */
  #function(fn) {
    const tracked = this.#functions.byValue(fn);
    if (!tracked?.pure || !builtinsIntact(tracked.names)) return false;
    if (getPrototypeOf(fn) !== Function.prototype) this.#add(getPrototypeOf(fn));
    // A class's methods were judged with it, unless they have been replaced since.
    const judged = (/** @type {unknown} */ member) =>
      typeof member === 'function' && tracked.text.includes(this.#functions.textOf(member));
    return (
      tracked.outer.every((path) => this.#follow(tracked, path)) &&
      [fn, fn.prototype ?? {}].every((holder) =>
        this.#ownProperties(holder, (key, { get, set, value }) => {
          if (key === 'prototype' || FUNCTION_PROPERTIES.includes(String(key))) return true;
          return get || set ? [get, set].every((part) => !part || judged(part)) : judged(value);
        }),
      )
    );
  }

  /**
   * Goes down a path such as `lib.tables.sines`, so that the rest of `lib` does not count.
   * @param {Tracked} tracked
   * @param {string[]} path
   */
  #follow(tracked, [root, ...keys]) {
    /** @type {any} */
    let value = tracked.getters[root]();
    for (const key of keys) {
      if (Object(value) !== value || types.isProxy(value) || pureBuiltins.has(value)) break;
      const property = getOwnPropertyDescriptor(value, key);
      if (!property) break;
      if (property.get && !FORWARDING_GETTER.test(this.#functions.textOf(property.get))) return false;
      value = Reflect.get(value, key);
    }
    this.#add(value);
    return true;
  }

  /** @param {any} value */
  #data(value) {
    const prototype = getPrototypeOf(value);
    if (ArrayBuffer.isView(value) || types.isArrayBuffer(value)) {
      const buffer = ArrayBuffer.isView(value) ? value.buffer : value;
      this.#bytes -= buffer.byteLength;
      const ordinary = prototype === Buffer.prototype || originals.has(/** @type {object} */ (prototype));
      if (this.#bytes < 0 || !ordinary || types.isSharedArrayBuffer(buffer)) return false;
      this.saved.push(saveBuffer(buffer));
      return true;
    }
    if (prototype === Map.prototype || prototype === Set.prototype) {
      this.#properties -= value.size;
      if (this.#properties < 0) return false;
      for (const entry of value.entries()) entry.forEach((/** @type {unknown} */ part) => this.#add(part));
      this.saved.push(saveCollection(value));
    } else if (!PLAIN.includes(prototype) || (Array.isArray(value) && value.length > this.#properties)) {
      return false;
    }
    return this.#ownProperties(value, () => false);
  }

  /**
   * @param {object} object
   * @param {(key: PropertyKey, property: PropertyDescriptor) => boolean} trusted
   */
  #ownProperties(object, trusted) {
    /** @type {Map<PropertyKey, PropertyDescriptor>} */
    const properties = new Map();
    for (const key of ownKeys(object)) {
      const property = /** @type {PropertyDescriptor} */ (getOwnPropertyDescriptor(object, key));
      properties.set(key, property);
      if (trusted(key, property)) continue;
      if (--this.#properties < 0 || !('value' in property)) return false;
      this.#add(property.value);
    }
    this.saved.push(saveProperties(object, properties));
    return true;
  }
}

/**
 * @param {Function} fn
 * @param {Functions} functions
 * @returns {(() => void) | undefined} undoes what `fn` has changed since; nothing if `fn` must not be run
 */
function isolate(fn, functions) {
  const reach = new Reach(functions);
  try {
    if (!reach.explore(fn)) return undefined;
  } catch {
    // It names a variable that is not initialised yet.
    return undefined;
  }
  return () => {
    for (const saved of reach.saved) if (saved.changed()) saved.restore();
  };
}

module.exports = { FORWARDING_GETTER, isolate, recordBuiltins };
