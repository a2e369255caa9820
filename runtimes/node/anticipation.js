// Uses, before the base snapshot, what most handlers use: HTTP, TLS and its root store, name lookups, fetch, crypto and
// zlib. It talks only to itself, with agents of its own, and leaves nothing that an action could find.
'use strict';

const crypto = require('node:crypto');
const { once } = require('node:events');
const { readdirSync, readFileSync } = require('node:fs');
const http = require('node:http');
const https = require('node:https');
const { json } = require('node:stream/consumers');
const { setTimeout: sleep } = require('node:timers/promises');
const zlib = require('node:zlib');
const { loadFetchUnseen } = require('./dispatcher.js');
const { warn } = require('./logs.js');

/** @type {{trim: () => void}} */
const addon = require(`${__dirname}/addon.node`);

const BODY = JSON.stringify({ text: 'é', list: [1, 0.5, null] });
const HEADERS = { 'content-type': 'application/json' };
// A short way to write 127.0.0.1. It takes the path of a name, but the C library reads no file and asks no server for it.
const HOST = '127.1';
const LIMIT_MS = 20_000;
const POLL_MS = 10;
const MAX_TICKS = 200;

/** @type {http.RequestListener} */
function echo(request, response) {
  // The date would be kept, with a timer to renew it.
  response.sendDate = false;
  request.pipe(response.writeHead(200, HEADERS));
}

/**
 * @param {http.Server} server
 * @param {(port: number) => Promise<unknown>} use
 */
async function withServer(server, use) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const limit = setTimeout(() => server.closeAllConnections(), LIMIT_MS);
  try {
    await use(/** @type {import('node:net').AddressInfo} */ (server.address()).port);
  } finally {
    clearTimeout(limit);
    server.closeAllConnections();
    await new Promise((resolve) => server.close(resolve));
  }
}

/**
 * @param {typeof http | typeof https} protocol
 * @param {object} options for both ends
 */
async function exchange(protocol, options) {
  const agent = new protocol.Agent({ keepAlive: true, ...options });
  const server = /** @type {typeof http} */ (protocol).createServer(options, echo);
  await withServer(server, async (port) => {
    const request = protocol.request({ host: HOST, port, method: 'POST', headers: HEADERS, agent });
    await json((await once(request.end(BODY), 'response'))[0]);
  }).finally(() => agent.destroy());
}

/** A shared key needs no certificate. The client's context still reads the root store. */
function exchangeSecurely() {
  const psk = crypto.randomBytes(32);
  const pskCallback = (/** @type {unknown} */ peer) => (peer instanceof Object ? psk : { psk, identity: 'fireworks' });
  return exchange(https, { pskCallback, ciphers: 'TLS_AES_128_GCM_SHA256', checkServerIdentity: () => undefined });
}

async function useFetch() {
  const { fetch, dispatcher } = loadFetchUnseen();
  await withServer(http.createServer(echo), async (port) => {
    const options = { method: 'POST', headers: HEADERS, body: BODY, dispatcher };
    await (await fetch(`http://127.0.0.1:${port}/?a=b`, options)).json();
    await dispatcher.close();
  });
  performance.clearResourceTimings();
}

async function useCrypto() {
  const key = crypto.randomBytes(32);
  for (const name of ['md5', 'sha1', 'sha256']) crypto.createHash(name).update(BODY).digest('hex');
  crypto.createHmac('sha256', key).update(BODY).digest('base64');
  const cipher = crypto.createCipheriv('aes-256-gcm', key, key.subarray(0, 12));
  Buffer.concat([cipher.update(BODY), cipher.final()]);
  await crypto.webcrypto.subtle.digest('SHA-256', new TextEncoder().encode(BODY));
  await json(zlib.createGunzip().end(zlib.gzipSync(BODY)));
}

/**
 * fetch keeps time with one timer, which it reuses and so must not lose. Left to run, it would fire in every clone.
 * @param {() => Promise<unknown>} use
 */
async function runningOutTimers(use) {
  const { setTimeout } = globalThis;
  /** @type {any[]} */
  const timers = [];
  /** @type {any} */ (globalThis).setTimeout = (/** @type {Parameters<typeof setTimeout>} */ ...args) => timers[timers.push(setTimeout(...args)) - 1];
  try {
    await use();
  } finally {
    globalThis.setTimeout = setTimeout;
  }
  for (const timer of timers) {
    const delay = timer._idleTimeout;
    if (timer._destroyed) continue;
    Object.assign(timer, { _idleTimeout: 1 }).refresh();
    for (let tick = 0; tick < MAX_TICKS && !timer._destroyed; tick++) await sleep(1);
    timer._idleTimeout = delay;
  }
}

/** V8 optimises fetch's parser on another thread. If the snapshot caught it at that, every clone would finish the work. */
async function awaitOtherThreads() {
  const isRunning = (/** @type {string} */ id) => Number(id) !== process.pid && /\) R /.test(readFileSync(`/proc/self/task/${id}/stat`, 'latin1'));
  const deadline = performance.now() + LIMIT_MS;
  while (readdirSync('/proc/self/task').some(isRunning) && performance.now() < deadline) await sleep(POLL_MS);
}

async function anticipate() {
  for (const use of [() => exchange(http, {}), exchangeSecurely, () => runningOutTimers(useFetch), useCrypto, awaitOtherThreads]) {
    await use().catch((error) => warn('a part of Node.js could not be warmed:', error));
  }
  globalThis.gc?.();
  addon.trim();
}

module.exports = { anticipate };
