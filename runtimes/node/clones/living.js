// A collection that forgets what has ended, so that watching a process which serves for long does not make it grow.
'use strict';

const SMALLEST_SWEEP = 64;

/** @template {object} T */
class Living {
  /** @type {WeakRef<T>[]} */
  #references = [];
  #known = new WeakSet();
  #sweepAt = SMALLEST_SWEEP;
  #hasEnded;

  /** @param {(item: T) => unknown} [hasEnded] for items that end for good before they are collected */
  constructor(hasEnded = () => false) {
    this.#hasEnded = hasEnded;
  }

  /** @param {T} item */
  add(item) {
    if (this.#known.has(item)) return;
    if (this.#references.length >= this.#sweepAt) this.#sweepAt = SMALLEST_SWEEP + 2 * this.all().length;
    this.#known.add(item);
    this.#references.push(new WeakRef(item));
  }

  /** @returns {T[]} */
  all() {
    /** @type {T[]} */
    const items = [];
    this.#references = this.#references.filter((reference) => {
      const item = reference.deref();
      if (!item) return false;
      if (!this.#hasEnded(item)) return items.push(item);
      this.#known.delete(item);
      return false;
    });
    return items;
  }
}

module.exports = { Living };
