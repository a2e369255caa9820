// Makes a clone's random numbers its own: OpenSSL, Node.js's caches of its output, Math.random and packages' own state.
'use strict';

const crypto = require('node:crypto');
const path = require('node:path');
const { warn } = require('../logs.js');
const draws = require('./draws.js');
const mathRandom = require('./math-random.js');
const pools = require('./random-pools.js');

/**
 * @type {{reseed: () => boolean, watch: (runtime: string) => void, drawers: () => string[], beforeSnapshot: () => boolean,
 *   afterRestore: () => void}}
 */
const addon = require(`${__dirname}/../addon.node`);

const DRAWING = [
  ...['randomBytes', 'pseudoRandomBytes', 'randomInt', 'randomUUID', 'generateKey', 'generateKeySync'],
  ...['generateKeyPair', 'generateKeyPairSync', 'generatePrime', 'generatePrimeSync'],
];

// How many draws Node.js makes ahead, in lib/internal/crypto/random.js.
const CACHED_UUIDS = 128;
const CACHED_INTEGERS = 1024;

let generation = 0;

/**
 * Has a method use up its cache on its first call in each clone, so that an action which never calls it pays nothing.
 * @param {any} owner
 * @param {string} name
 * @param {number} cached
 * @param {() => unknown} draw
 */
function drainOnFirstUse(owner, name, cached, draw) {
  const original = owner[name];
  let drained = generation;
  owner[name] = {
    [name](/** @type {unknown[]} */ ...args) {
      if (drained !== generation) {
        drained = generation;
        for (let i = 0; i < cached; i++) draw();
      }
      return original.apply(this, args);
    },
  }[name];
}

/** Call before any of the action's code loads. */
function install() {
  const { randomInt, randomUUID } = crypto;
  const webcrypto = Object.getPrototypeOf(crypto.webcrypto);
  mathRandom.install();
  drainOnFirstUse(crypto, 'randomInt', CACHED_INTEGERS, () => randomInt(2));
  drainOnFirstUse(crypto, 'randomUUID', CACHED_UUIDS, randomUUID);
  drainOnFirstUse(webcrypto, 'randomUUID', CACHED_UUIDS, randomUUID);
  for (const name of DRAWING) draws.trace(crypto, name);
  for (const { prototype } of [crypto.ECDH, crypto.DiffieHellman, crypto.DiffieHellmanGroup]) draws.trace(prototype, 'generateKeys');
  draws.trace(webcrypto, 'randomUUID');
  draws.trace(Object.getPrototypeOf(crypto.webcrypto.subtle), 'generateKey');
  draws.trace(crypto, 'randomFill', pools.noteFill);
  draws.trace(crypto, 'randomFillSync', pools.noteFill);
  draws.trace(webcrypto, 'getRandomValues', pools.noteFill);
}

/** Starts tracing draws. Only a process that is to be snapshotted needs to. */
function watch() {
  addon.watch(path.join(process.execPath, '../../'));
  draws.watch();
}

/**
 * Stops tracing, and logs what clones may share.
 * @param {boolean} accepted whether the action's owner accepts that clones share what packages have drawn
 * @returns {{unsafe?: string, steps: (() => unknown)[]}} why clones would not be like fresh processes, if so, and what
 *   each has to do. The steps run packages' code, so they are only for a clone that is to serve.
 */
function beforeSnapshot(accepted) {
  const forking = addon.beforeSnapshot() ? [addon.afterRestore] : [];
  const { unsafe, warning, steps } = draws.close(addon.drawers());
  const sharing = pools.close() ?? unsafe;
  if (sharing && !accepted) return { unsafe: `${sharing}. The annotation fireworks-snapshot true accepts that`, steps: [] };
  if (warning) warn(warning);
  return { steps: [...forking, ...steps] };
}

/** Call once the kernel has been reseeded. OpenSSL comes first, as the rest draw from it. */
function reseed() {
  if (!addon.reseed()) throw new Error('OpenSSL got no entropy from the kernel');
  generation++;
  mathRandom.reseed();
  pools.refill();
}

module.exports = { install, watch, beforeSnapshot, reseed };
