// Brings a loaded action to rest before its snapshot, and names what still stands in the way of one.
'use strict';

const { subscribe, unsubscribe } = require('node:diagnostics_channel');
const http = require('node:http');
const https = require('node:https');
const { setImmediate: nextTurn, setTimeout: sleep } = require('node:timers/promises');
const connections = require('./connections.js');
const draws = require('./draws.js');

const POLL_MS = 10;
// A login or a query on an open connection shows only as traffic, which has to pause for this many looks.
const LOOKS_WITHOUT_TRAFFIC = 25;
const LIMIT_MS = 2000;
const MAX_LIMIT_MS = 10_000;

/** @type {Set<import('node:worker_threads').Worker>} */
const workers = new Set();
/** @type {Set<unknown>} */
const fetches = new Set();
/** @type {Set<import('node:net').Socket>} */
const fetchSockets = new Set();

/** @type {Record<string, (message: any) => void>} */
const FETCH_EVENTS = {
  'undici:request:create': ({ request }) => void fetches.add(request),
  'undici:request:trailers': ({ request }) => void fetches.delete(request),
  'undici:request:error': ({ request }) => void fetches.delete(request),
  'undici:client:connected': ({ socket }) => void fetchSockets.add(socket),
};

/** @param {import('node:worker_threads').Worker} worker */
function noteWorker(worker) {
  // The thread that `module.register` starts runs only hooks, and only while a module is being imported.
  if (worker.constructor.name === 'InternalWorker') return;
  workers.add(worker);
  worker.once('exit', () => workers.delete(worker));
}

/** Call before the action loads. */
function watch() {
  connections.watch();
  process.on('worker', noteWorker);
  for (const [name, listener] of Object.entries(FETCH_EVENTS)) subscribe(name, listener);
}

/** The lookups, connects, file operations, child processes, HTTP requests and draws that are under way. */
function pending() {
  const names = process.getActiveResourcesInfo().filter((name) => /Req|Connect|Process/.test(name));
  const inUse = [http, https].some(({ globalAgent }) => Object.keys(globalAgent.sockets ?? {}).length > 0);
  if (inUse || fetches.size > 0) names.push('HTTP');
  if (draws.unfinished.size > 0) names.push('Draw');
  return names;
}

/** Closes the connections that are only kept in case of another request. Their pools open new ones on demand. */
function closeIdleSockets() {
  for (const { globalAgent } of [http, https]) {
    for (const socket of Object.values(globalAgent.freeSockets ?? {}).flat()) socket?.destroy();
  }
  if (fetches.size > 0) return;
  for (const socket of fetchSockets) socket.destroy();
  fetchSockets.clear();
}

/**
 * Waits for what loading began, so that a connection it opens is there for the agent to see.
 * @param {number} slowdown
 */
async function settle(slowdown) {
  const deadline = performance.now() + Math.min(MAX_LIMIT_MS, LIMIT_MS * slowdown);
  // Two quiet looks in a row, because one step's callback often starts the next from a timer.
  for (let quiet = 0, traffic = 0; quiet < (traffic > 0 ? LOOKS_WITHOUT_TRAFFIC : 2) && performance.now() < deadline; ) {
    await sleep(POLL_MS);
    const before = traffic;
    traffic = connections.traffic();
    quiet = pending().length === 0 && traffic === before ? quiet + 1 : 0;
  }
  closeIdleSockets();
  // A destroyed socket leaves its pool at the end of a turn of the event loop.
  await nextTurn();
  await nextTurn();
}

/**
 * Stops watching. Call with no turn of the event loop between this and the hypercall.
 * @returns {string | undefined} why clones would not be like fresh processes, if so
 */
function whyUnsafe() {
  process.off('worker', noteWorker);
  for (const [name, listener] of Object.entries(FETCH_EVENTS)) unsubscribe(name, listener);
  if (workers.size > 0) return 'a worker thread started at load is still running, and cannot be reseeded';
  const network = pending().some((name) => /AddrInfo|NameInfo|Connect/.test(name));
  return network ? 'a DNS lookup or a connection begun at load is still under way' : undefined;
}

module.exports = { watch, settle, whyUnsafe };
