// Makes a clone's random numbers its own: OpenSSL, Node.js's caches of its output, packages' pools and Math.random.
'use strict';

const crypto = require('node:crypto');
const mathRandom = require('./math-random.js');
const pools = require('./random-pools.js');

/** @type {() => boolean} */
const reseedOpenSSL = require(`${__dirname}/reseed.node`);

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
  mathRandom.install();
  pools.install();
  drainOnFirstUse(crypto, 'randomInt', CACHED_INTEGERS, () => randomInt(2));
  drainOnFirstUse(crypto, 'randomUUID', CACHED_UUIDS, randomUUID);
  drainOnFirstUse(Object.getPrototypeOf(crypto.webcrypto), 'randomUUID', CACHED_UUIDS, randomUUID);
}

/** Call once the kernel has been reseeded. OpenSSL comes first, as the rest draw from it. */
function reseed() {
  if (!reseedOpenSSL()) throw new Error('OpenSSL got no entropy from the kernel');
  generation++;
  mathRandom.reseed();
  pools.refill();
}

module.exports = { install, reseed };
