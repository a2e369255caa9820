// Shows a module on trial the action's own objects and Node.js's. It notes each read, and refuses each write and any
// call that library.js does not permit, before it has happened.
'use strict';

const { readFileSync } = require('node:fs');
const { types } = require('node:util');
const { rememberKeys } = require('./intrinsics.js');
const { FORWARDING_GETTER } = require('./isolation.js');

const { apply, construct, getOwnPropertyDescriptor, getPrototypeOf, isExtensible, ownKeys, setPrototypeOf } = Reflect;
const { is } = Object;
const { toString } = Function.prototype;

// What these hold is not in their properties, so neither a read nor a write of it would be seen.
const OPAQUE = [types.isProxy, types.isMap, types.isSet, types.isWeakMap, types.isWeakSet, types.isDate, types.isRegExp, types.isPromise, types.isAnyArrayBuffer, ArrayBuffer.isView];
const NOTHING = Object.freeze(Object.create(null));

/**
 * @typedef {object} Judge
 * @property {(reason: string) => never} refuse
 * @property {(subject: unknown, aspect: unknown, holds: () => boolean) => void} read `holds` says whether it would give the same again
 * @property {(file: string) => void} readFile
 */

/** @param {unknown} value */
const isObject = (value) => Object(value) === value;

/** @param {unknown} value */
const isOpaque = (value) => OPAQUE.some((test) => test(value));

// These are made outside the class, so that what a clone keeps of a trial does not hold the trial's realm.

/**
 * @param {object} real
 * @param {PropertyKey} key
 * @param {PropertyDescriptor | undefined} then
 */
const sameProperty = (real, key, then) => () => {
  const now = getOwnPropertyDescriptor(real, key);
  return now && then ? is(now.value, then.value) && now.get === then.get : now === then;
};

/**
 * @param {Function} fn
 * @param {unknown} receiver
 * @param {unknown[]} args
 * @param {unknown} result
 */
const sameResult = (fn, receiver, args, result) => () => is(apply(fn, receiver, args), result);

class Membrane {
  /** @type {WeakMap<object, any>} */
  #inners;
  /** @type {WeakMap<object, any>} */
  #reals = new WeakMap();
  #permits;
  #judge;

  /**
   * @param {[object, object][]} twins the action's intrinsics, each with the trial's
   * @param {Map<unknown, import('./library.js').Permit>} permits
   * @param {Judge} judge
   */
  constructor(twins, permits, judge) {
    this.#inners = new WeakMap(twins);
    this.#permits = permits;
    this.#judge = judge;
  }

  /**
   * @param {any} real
   * @returns {any} what the trial sees of it
   */
  show(real) {
    if (!isObject(real)) return real;
    let inner = this.#inners.get(real);
    if (!inner) {
      if (isOpaque(real)) this.#judge.refuse('it reaches an object with hidden state');
      // A proxy has to agree with its target on what cannot change, so the target is an empty one of the same sort.
      const target = typeof real === 'function' ? function () {}.bind(null) : Array.isArray(real) ? [] : {};
      inner = new Proxy(target, this.#traps(real));
      this.#inners.set(real, inner);
      this.#reals.set(inner, real);
    }
    return inner;
  }

  /**
   * @param {string} what
   * @returns {any} something that may be held and compared, and nothing else
   */
  forbid(what) {
    return new Proxy({}, new Proxy({}, { get: () => this.#judge.refuse(`it uses ${what}`) }));
  }

  /**
   * @param {object} real
   * @param {PropertyKey} key
   */
  property(real, key) {
    const property = getOwnPropertyDescriptor(real, key);
    this.#judge.read(real, key, sameProperty(real, key, property));
    return property;
  }

  /**
   * @param {any} real
   * @param {PropertyKey} key
   * @param {any} receiver
   */
  get(real, key, receiver = this.show(real)) {
    const property = this.property(real, key);
    if (!property) return Reflect.get(this.#prototype(real) ?? NOTHING, key, receiver);
    return property.get ? this.#call(property.get, receiver, []) : this.show(property.value);
  }

  /** @param {object} real */
  #prototype(real) {
    return this.show(this.#ask(getPrototypeOf, undefined, [real], real));
  }

  /**
   * @param {Function} fn
   * @param {unknown} receiver
   * @param {unknown[]} args
   * @param {unknown} subject
   */
  #ask(fn, receiver, args, subject) {
    const result = apply(fn, receiver, args);
    this.#judge.read(subject, fn, sameResult(fn, receiver, [...args], result));
    return result;
  }

  /**
   * @param {Function} fn
   * @param {any} receiver
   * @param {any[]} args
   * @param {Function} [newTarget]
   */
  #call(fn, receiver, args, newTarget) {
    const permit = this.#permits.get(fn) ?? (FORWARDING_GETTER.test(apply(toString, fn, [])) ? 'getter' : undefined);
    try {
      // Only a method of the trial's own object gets it as it is. Any other object of the action's stays behind its proxy.
      const run = () => (newTarget ? construct(fn, args, newTarget) : apply(fn, receiver, args));
      if (permit === 'private') return this.#handOver(run());
      if (permit === 'shared') return this.show(newTarget ? construct(fn, args) : run());
      if (permit === 'getter' && !newTarget) return this.show(this.#ask(fn, this.#reals.get(receiver), [], receiver && this.#reals.get(receiver)));
      if (permit === 'query' && !args.some(isObject)) return this.#ask(fn, undefined, args, args.join('\0'));
      if (permit === 'file' && (!isObject(args[1]) || !args[1].flag)) {
        this.#judge.readFile(args[0]);
        return this.#handOver(readFileSync(args[0], args[1]));
      }
    } catch {
      // It may have failed only for being given a proxy, and would then do something else for real.
    }
    return this.#judge.refuse(`it calls ${fn.name}`);
  }

  /**
   * Gives the trial a new object, whose methods it then reaches through the membrane.
   * @param {any} made
   */
  #handOver(made) {
    if (this.#inners.has(made)) return this.show(made);
    if (!this.#reals.has(made) && made instanceof Object && !this.#reals.has(getPrototypeOf(made) ?? NOTHING)) setPrototypeOf(made, this.show(getPrototypeOf(made)));
    return made;
  }

  /**
   * @param {any} real
   * @returns {ProxyHandler<any>}
   */
  #traps(real) {
    const write = () => this.#judge.refuse('it changes an object that is not its own');
    return {
      get: (_, key, receiver) => this.get(real, key, receiver),
      has: (_, key) => Boolean(this.property(real, key)) || key in (this.#prototype(real) ?? NOTHING),
      getPrototypeOf: () => this.#prototype(real),
      getOwnPropertyDescriptor: (target, key) => {
        const property = this.property(real, key);
        if (Array.isArray(target) && key === 'length') return { ...property, writable: true };
        if (!property) return undefined;
        // Code that copies a module's exports asks for each, and uses few.
        const value = isOpaque(property.value) ? this.forbid('an object with hidden state') : this.show(property.value);
        const parts = 'value' in property ? { value } : { get: this.show(property.get), set: this.show(property.set) };
        return { ...property, ...parts, configurable: true };
      },
      ownKeys: () => {
        if (real === process.env) this.#judge.refuse("it lists the variables, which are an activation's own");
        this.#judge.read(real, ownKeys, rememberKeys(real));
        return ownKeys(real);
      },
      isExtensible: () => this.#ask(isExtensible, undefined, [real], real) || this.#judge.refuse('it looks at a frozen object'),
      // The trial's own objects inherit from such proxies. A write to the proxy itself goes on to defineProperty.
      set: (_, key, value, receiver) => {
        const property = this.property(real, key);
        if (property?.set) return this.#permits.get(property.set) === 'private' ? (this.#call(property.set, receiver, [value]), true) : write();
        if (property && !property.writable) return false;
        return Reflect.set((!property && this.#prototype(real)) || NOTHING, key, value, receiver);
      },
      defineProperty: write,
      deleteProperty: write,
      setPrototypeOf: write,
      preventExtensions: write,
      apply: (_, receiver, args) => this.#call(real, receiver, args),
      construct: (_, args, newTarget) => this.#call(real, undefined, args, newTarget),
    };
  }
}

module.exports = { Membrane };
