// The language's own objects in one realm, and whether anybody has changed them.
'use strict';

const vm = require('node:vm');

const { getOwnPropertyDescriptor, getPrototypeOf, isExtensible, ownKeys } = Reflect;
const { is } = Object;

// They only shape stack traces, and a module that sets one or looks at a stack as it loads is not loaded ahead.
/** @type {PropertyKey[]} */
const STACK_SETTINGS = ['prepareStackTrace', 'stackTraceLimit'];

/** Code reaches these without naming them. */
const IMPLICIT = ['Object', 'Function', 'Array', 'String', 'Number', 'RegExp'];

// Each global, with the objects that belong to it. Those that only syntax or a method leads to are under no name.
const LIST = `(names) => {
  const above = Object.getPrototypeOf, typed = above(Uint8Array), iterator = above([].values());
  const functions = [function* () {}, async function () {}, async function* () {}].map(above);
  const iterators = [new Map().keys(), new Set().keys(), ''[Symbol.iterator](), ''.matchAll(/./g), functions[2].prototype].map(above);
  const unnamed = [...functions.flatMap((one) => [one, one.constructor]), functions[0].prototype, functions[2].prototype, ...iterators];
  const classesOf = (space) => Object.getOwnPropertyNames(space).filter((key) => /^[A-Z]/.test(key)).flatMap((key) => [space[key], space[key].prototype]);
  return [['', unnamed], ...names.map((name) => {
    const value = globalThis[name];
    const hidden = name === 'Array' ? [iterator, above(iterator)] : typed.isPrototypeOf(value) ? [typed, typed.prototype] : /^(Intl|WebAssembly)$/.test(name) ? classesOf(value) : [];
    return [name, [value, value?.prototype, ...hidden].filter((one) => Object(one) === one)];
  })];
}`;

/** @type {string[] | undefined} */
let globalNames;

/**
 * @param {vm.Context} [context] without one, the action's own realm
 * @returns {Map<string, object[]>} in the same order for every realm
 */
function listIntrinsics(context) {
  globalNames ??= Object.getOwnPropertyNames(vm.runInNewContext('this')).filter((name) => !['globalThis', 'console', 'gc'].includes(name));
  return new Map((context ? vm.runInContext(LIST, context) : vm.runInThisContext(LIST))(globalNames));
}

/** An object as it was. An activation waits for the comparison, so that makes as few objects as it can. */
class Remembered {
  /** @type {PropertyKey[]} */
  #keys = [];
  /** @type {unknown[]} */
  #values = [];
  /** @type {[PropertyKey, unknown][]} */
  #getters = [];
  #holder;
  #count;
  #prototype;
  #extensible;

  /** @param {any} holder */
  constructor(holder) {
    this.#holder = holder;
    this.#prototype = getPrototypeOf(holder);
    this.#extensible = isExtensible(holder);
    this.#count = ownKeys(holder).length;
    for (const key of ownKeys(holder)) {
      if (STACK_SETTINGS.includes(key)) continue;
      const { get, value } = getOwnPropertyDescriptor(holder, key) ?? {};
      if (get) this.#getters.push([key, get]);
      else this.#values[this.#keys.push(key) - 1] = value;
    }
  }

  isUnchanged() {
    const holder = this.#holder;
    const keys = this.#keys;
    const values = this.#values;
    const getters = this.#getters;
    if (ownKeys(holder).length !== this.#count || getPrototypeOf(holder) !== this.#prototype || isExtensible(holder) !== this.#extensible) return false;
    for (let at = 0; at < keys.length; at++) if (!is(holder[keys[at]], values[at])) return false;
    for (let at = 0; at < getters.length; at++) if (getOwnPropertyDescriptor(holder, getters[at][0])?.get !== getters[at][1]) return false;
    return true;
  }
}

/**
 * @param {object} holder
 * @returns {() => boolean} whether it still has the same keys
 */
function rememberKeys(holder) {
  const keys = ownKeys(holder);
  return () => {
    const now = ownKeys(holder);
    if (now.length !== keys.length) return false;
    for (let at = 0; at < keys.length; at++) if (now[at] !== keys[at]) return false;
    return true;
  };
}

module.exports = { IMPLICIT, Remembered, listIntrinsics, rememberKeys };
