// Finds the buffers of random bytes that packages such as uuid, nanoid and ws fill ahead of need, and refills them.
//
// Refilling a key would change an answer, so a buffer is refilled only where the code that filled it shows it to be a
// pool. One that is too large for a key and cannot be told makes the snapshot unsafe.
'use strict';

const crypto = require('node:crypto');
const { readFileSync } = require('node:fs');
const { fileURLToPath } = require('node:url');

const { randomFillSync } = crypto;
const { gc } = globalThis;

const SMALLEST_POOL = 128;
// The argument is named as a pool, or the call stands in uuid's test for an empty one, which survives minifying.
const FILLS_POOL = /(?:randomFill(?:Sync)?|getRandomValues)\)?\(\s*[\w$.]*pool|\.length\s*-\s*16\s*(?:&&|\))/i;
const NEARBY_COLUMNS = 60;

/** @typedef {{buffer: WeakRef<any>, file: string, line: number, column: number}} Fill */

/** @type {Fill[] | null} */
let fills = null;
const noted = new WeakSet();
/** @type {Uint8Array[]} */
const pools = [];

/**
 * @param {Function} callee
 * @returns {NodeJS.CallSite | undefined}
 */
function callerOf(callee) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = 2;
    /** @type {any} */
    const holder = {};
    Error.captureStackTrace(holder, callee);
    // node:crypto's getRandomValues forwards to WebCrypto's.
    return holder.stack.find((/** @type {NodeJS.CallSite} */ site) => site.getFileName() !== 'node:crypto');
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/**
 * @param {any} owner
 * @param {string} name
 */
function noteFills(owner, name) {
  const original = owner[name];
  const fill = {
    [name](/** @type {any[]} */ ...args) {
      const buffer = args[0];
      if (fills && buffer?.byteLength >= SMALLEST_POOL && !noted.has(buffer)) {
        noted.add(buffer);
        const site = callerOf(fill);
        fills.push({
          buffer: new WeakRef(buffer),
          file: site?.getFileName() ?? '',
          line: site?.getLineNumber() ?? 1,
          column: site?.getColumnNumber() ?? 1,
        });
      }
      return original.apply(this, args);
    },
  }[name];
  owner[name] = fill;
}

function install() {
  noteFills(crypto, 'randomFill');
  noteFills(crypto, 'randomFillSync');
  noteFills(Object.getPrototypeOf(crypto.webcrypto), 'getRandomValues');
}

/** Starts noting buffers. Only a process that is to be snapshotted needs to. */
function watch() {
  fills = [];
}

/** @param {Fill} fill */
function isPool({ file, line, column }) {
  try {
    const text = readFileSync(file.startsWith('file:') ? fileURLToPath(file) : file, 'utf8').split('\n')[line - 1];
    return FILLS_POOL.test(text.slice(Math.max(0, column - NEARBY_COLUMNS), column + NEARBY_COLUMNS));
  } catch {
    // Evaluated code has no file to tell by.
    return false;
  }
}

/**
 * Stops noting buffers, and sorts those that are still in use.
 * @returns {string | undefined} why clones would share random bytes, if they would
 */
function close() {
  const all = fills ?? [];
  fills = null;
  if (all.length > 0) gc?.();
  for (const fill of all) {
    const buffer = fill.buffer.deref();
    if (!buffer) continue;
    if (!isPool(fill)) {
      return `${fill.file}:${fill.line} keeps ${buffer.byteLength} random bytes from load, which every clone would share`;
    }
    pools.push(buffer);
  }
  return undefined;
}

function refill() {
  for (const pool of pools) randomFillSync(pool);
}

module.exports = { install, watch, close, refill };
