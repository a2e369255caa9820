// Takes a standby through the parts of V8 that code needs when it runs for the first time: feedback vectors, misses of
// inline caches, and new hidden classes. The first activation then finds those parts paged in, or translated.
//
// Only code that has never run goes that way, so this is compiled in the base snapshot and first called in a clone. It has
// a realm of its own, whose builtins no action can replace. It makes no promise, since an action's hooks hear of all.
'use strict';

const vm = require('node:vm');

/** Runs inside the realm, and so uses nothing of this file. */
function exercise() {
  class Queue {
    /** @type {any[]} */
    #items = [];
    /** @type {unknown} */
    #last = null;
    /** @param {unknown} item */
    add(item) {
      this.#items[this.#items.length] = this.#last = item;
    }
    get last() {
      return this.#last;
    }
    take() {
      const taken = this.#items.splice(0);
      taken.pop();
      taken.length = 1;
      return [...taken, this.#last];
    }
  }
  /** @type {any} */
  const [queue, sparse, named] = [new Queue(), [], Object.create(null)];
  const key = Symbol();
  const count = function (/** @type {unknown[]} */ ...rest) {
    return arguments.length + rest.length;
  };
  /** @param {string} text */
  const handle = (text) => {
    const { env, value = {} } = JSON.parse(text);
    /** @type {any} */
    const copy = { [key]: 1.5 };
    for (const name in env) named[name] = copy[name] = env[name];
    for (const [name, item] of Object.entries(value)) queue.add({ ...copy, [name]: item, [key]: copy[key] });
    sparse[text.length * 100] = queue.last;
    delete sparse[text.length * 100];
    const number = Math.trunc(Date.now() / 7) % count(1, 2) > 1 ? Number(env.a) : 0;
    return JSON.stringify({ passed: queue.take(), text: `${text.slice(1)}${number}`, list: [number, 'é', null, true] });
  };
  for (let round = 0; round < 6; round++) {
    handle(`{"env":{"a":"${round}","b${round}":"x","c":"y","d":"z","e":"","f":"","g":""},"value":{"n${round % 3}":[${round}],"text":"é"}}`);
  }
}

/** @type {() => void} Require this file while V8 compiles eagerly, or the clone would enter the parser. */
const exerciseV8 = vm.runInContext(`'use strict'; (${exercise})`, vm.createContext());

module.exports = { exerciseV8 };
