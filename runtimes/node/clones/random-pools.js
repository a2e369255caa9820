// Finds the buffers of random bytes that packages such as uuid, nanoid and ws fill ahead of need, and refills them.
//
// Refilling a key would change an answer, so a buffer is refilled only where the code that filled it shows it to be a
// pool. One that is too large for a key and cannot be told makes the snapshot unsafe.
'use strict';

const { randomFillSync } = require('node:crypto');
const { readFileSync } = require('node:fs');
const draws = require('./draws.js');
const { Living } = require('./living.js');
const { originOf } = require('./origins.js');

const { gc } = globalThis;

const SMALLEST_POOL = 128;
// The argument is named as a pool, or the call stands in uuid's test for an empty one, which survives minifying.
const FILLS_POOL = /(?:randomFill(?:Sync)?|getRandomValues)\)?\(\s*[\w$.]*pool|\.length\s*-\s*16\s*(?:&&|\))/i;
const NEARBY_COLUMNS = 60;

/** @type {Living<any>} */
const filled = new Living();
/** @type {WeakMap<object, {place: string, isPool: boolean}>} */
const noted = new WeakMap();
let anyUnknown = false;
/** @type {Map<string, boolean>} whether each call in the code fills a pool */
const judged = new Map();
/** @type {Uint8Array[]} */
const pools = [];

/**
 * @param {string} file
 * @param {number} line
 * @param {number} column
 */
function fillsPool(file, line, column) {
  try {
    const text = readFileSync(file, 'utf8').split('\n')[line - 1];
    return FILLS_POOL.test(text.slice(Math.max(0, column - NEARBY_COLUMNS), column + NEARBY_COLUMNS));
  } catch {
    // Evaluated code has no file to tell by.
    return false;
  }
}

/**
 * Most draws from a pool fill nothing, but each first asks how long the pool is.
 * @param {Uint8Array} pool
 */
function traceUses(pool) {
  const { length } = pool;
  const get = () => (draws.noteCheap(get), length);
  Object.defineProperty(pool, 'length', { configurable: true, get });
}

/**
 * @param {NodeJS.CallSite[]} callers
 * @param {any} buffer
 */
function noteFill(callers, buffer) {
  if (buffer.byteLength < SMALLEST_POOL || noted.has(buffer)) return;
  // node:crypto's getRandomValues forwards to WebCrypto's.
  const site = callers.find((caller) => caller.getFileName() !== 'node:crypto');
  const { file, place } = originOf(site?.getFileName() ?? '');
  const [line, column] = [site?.getLineNumber() ?? 1, site?.getColumnNumber() ?? 1];
  const call = `${file}:${line}:${column}`;
  const isPool = judged.get(call) ?? fillsPool(file, line, column);
  judged.set(call, isPool);
  if (isPool) traceUses(buffer);
  else anyUnknown = true;
  noted.set(buffer, { place: `${place}:${line}`, isPool });
  filled.add(buffer);
}

/**
 * Sorts the buffers that are still in use.
 * @returns {string | undefined} why clones would share random bytes, if they would
 */
function close() {
  // A collection costs optimised code, and a pool that is no longer in use is only refilled in vain.
  if (anyUnknown) gc?.();
  let unsafe;
  for (const buffer of filled.all()) {
    const { place, isPool } = noted.get(buffer) ?? {};
    if (isPool) {
      delete buffer.length;
      pools.push(buffer);
    } else {
      unsafe ??= `${place} keeps ${buffer.byteLength} random bytes from load, which every clone would share`;
    }
  }
  return unsafe;
}

function refill() {
  for (const pool of pools) randomFillSync(pool);
}

module.exports = { noteFill, close, refill };
