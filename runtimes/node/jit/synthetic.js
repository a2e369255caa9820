// Makes up arguments for a signature, laid out in memory as real ones are, since optimised code checks the layout.
'use strict';

const { ARRAYS, rangeEnd } = require('./signature.js');

const { parse, stringify } = JSON;

/** @typedef {import('./signature.js').Type} Type */

/**
 * @typedef {object} Trial One way to call a function.
 * @property {Type[]} types
 * @property {number} size bounds every length and small integer, and so the work
 * @property {number} variant even ones keep integers at `size` and elements fit to be indexes; odd ones scatter both
 * @property {number} [raised] the integer, counted in order, that is as large as its range says whatever the size
 */

const MAX_VALUES = 200_000;
// A square, a number with many divisors, an odd one, and a prime: between them they take most arithmetic branches.
const WIDE = [2 ** 32, 720720 * 2 ** 12, 3 ** 20, 2 ** 32 + 15];
const LETTERS = 'etaoin shrdlu ETA,01.';
// An array that JSON.parse makes has no allocation site, so its storage does not depend on those made before it.
/** @type {Record<string, string>} */
const EMPTY_ARRAYS = { smi: '[0]', double: '[0.5]', any: '[null]' };

/** @param {number} range */
const rangeStart = (range) => (range === 0 ? 0 : rangeEnd(range - 1));

class Maker {
  /** How many integers outside collections it has made. */
  integers = 0;
  /** Whether a larger size would give larger arguments. */
  canGrow = false;
  #left = MAX_VALUES;
  #state;
  #trial;

  /** @param {Trial} trial */
  constructor(trial) {
    this.#trial = trial;
    this.#state = 1 + trial.size * 31 + trial.variant;
  }

  /** Repeatable, so that a trial costs the same each time. It also leaves Math.random alone. */
  #fraction() {
    this.#state = (this.#state * 48271) % 2147483647;
    return ((this.#state * 48271) % 2147483647) / 2147483647;
  }

  /** @param {number} range */
  #bounded(range) {
    this.canGrow ||= this.#trial.size < rangeEnd(range) - 1;
    return Math.min(this.#trial.size, rangeEnd(range) - 1);
  }

  /**
   * @param {number} range
   * @param {boolean} inCollection
   */
  #integer(range, inCollection) {
    const scattered = this.#trial.variant % 2 === 1;
    if (inCollection) {
      const end = scattered ? Math.max(8, 2 * rangeStart(range)) : Math.min(this.#trial.size, rangeEnd(range));
      return Math.floor(this.#fraction() * end) | 0;
    }
    // The start of the range, because a size any larger than the real one might not fit in memory.
    if (this.integers++ === this.#trial.raised) return (rangeStart(range) + 1 + 2 * this.#trial.variant) | 0;
    const most = this.#bounded(range);
    return (scattered ? Math.ceil(this.#fraction() * most) : most) | 0;
  }

  /**
   * @param {Type} type
   * @param {boolean} inCollection
   * @returns {any}
   */
  value(type, inCollection) {
    if (--this.#left < 0) throw new RangeError('the arguments are too large');
    const { size, variant } = this.#trial;
    switch (typeof type === 'string' ? type : type[0]) {
      case 'undefined':
        return undefined;
      case 'null':
        return null;
      case 'boolean':
        return this.#fraction() < 0.5;
      case 'float':
        return (this.#fraction() - (variant % 4 === 3 ? 0.5 : 0)) * Math.min(size, 4);
      case 'wide':
        // Close together and ascending, as two of them are often the ends of a span.
        return WIDE[variant % WIDE.length] + (inCollection ? Math.floor(this.#fraction() * size) : size * this.integers++);
      case 'int':
        return this.#integer(type[1], inCollection);
      case 'negative':
        return (inCollection && this.#fraction() < 0.5 ? this.#integer(type[1], true) : -this.#integer(type[1], inCollection)) | 0;
      case 'bigint':
        return BigInt(this.#integer(type[1], inCollection));
      case 'digits':
        // Parsed, like the parameter that it stands for.
        return parse(`"${this.value(type[1], inCollection)}"`);
      default:
        return Array.isArray(type) ? this.#collection(type) : this.#object(type, inCollection);
    }
  }

  /** @param {Type} type */
  #collection([kind, range, element, holey]) {
    const length = element === 'undefined' && !holey ? 0 : Math.max(4, this.#bounded(range));
    if (kind === 'text') {
      this.#left -= length;
      return Array.from({ length }, () => LETTERS[Math.floor(this.#fraction() ** 2 * LETTERS.length)]).join('');
    }
    const next = () => this.value(element, true);
    if (kind === 'Map') return new Map(Array.from({ length }, () => [this.value(element[0], true), this.value(element[1], true)]));
    if (kind === 'Set') return new Set(Array.from({ length }, next));
    if (!ARRAYS.includes(kind)) return Reflect.get(globalThis, kind).from(Array.from({ length }, next));
    const array = parse(EMPTY_ARRAYS[kind]);
    if (holey) array.length = 2;
    array.length = 0;
    if (element === 'undefined') array.length = length;
    // Builtins, unlike a store written here, have no feedback that would widen one array's storage to match another's.
    else for (let i = 0; i < length; i++) Reflect.set(array, i, next());
    return array;
  }

  /**
   * @param {Type} type
   * @param {boolean} inCollection
   */
  #object(type, inCollection) {
    const entries = Object.keys(type).map((key) => [key, this.value(type[key], inCollection)]);
    // V8 picks an object's hidden class by its number of properties when it is parsed or written as a literal.
    const object = parse(`{${entries.map(([key, value]) => `${stringify(key)}:${typeof value === 'number' ? value : null}`)}}`);
    for (const [key, value] of entries) object[key] = value;
    return object;
  }
}

/**
 * Throws a RangeError if the arguments would be too large.
 * @param {Trial} trial
 */
function makeArguments(trial) {
  const maker = new Maker(trial);
  const args = trial.types.map((type) => maker.value(type, false));
  return { args, integers: maker.integers, canGrow: maker.canGrow };
}

module.exports = { makeArguments };
