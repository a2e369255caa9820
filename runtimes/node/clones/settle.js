// Brings a loaded action to rest before its snapshot, and names what still stands in the way of one.
'use strict';

const { subscribe, unsubscribe } = require('node:diagnostics_channel');
const http = require('node:http');
const https = require('node:https');
const { setImmediate: nextTurn, setTimeout: sleep } = require('node:timers/promises');
const connections = require('./connections.js');
const draws = require('./draws.js');
const { Living } = require('./living.js');
const timers = require('./timers.js');

/** @type {{requests: () => number}} */
const addon = require(`${__dirname}/../addon.node`);

const POLL_MS = 10;
// A login or a query on an open connection shows only as traffic, which has to pause for this many looks.
const LOOKS_WITHOUT_TRAFFIC = 25;
const LIMIT_MS = 2000;
const MAX_LIMIT_MS = 10_000;
const LIMIT_AFTER_TRAFFIC_MS = 60_000;

/** @type {Set<import('node:worker_threads').Worker>} */
const workers = new Set();
/** @type {Set<unknown>} */
const fetches = new Set();
/** @type {Living<import('node:net').Socket>} */
const fetchSockets = new Living((socket) => socket.destroyed);
/** @type {Living<import('node:http').Agent>} */
const usedAgents = new Living();
let afterTraffic = false;

/** @type {Record<string, (message: any) => void>} */
const HTTP_EVENTS = {
  'http.client.request.start': ({ request }) => void (request.agent && usedAgents.add(request.agent)),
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
  for (const [name, listener] of Object.entries(HTTP_EVENTS)) subscribe(name, listener);
}

const agents = () => [http.globalAgent, https.globalAgent, ...usedAgents.all()];

/** The lookups, connects, file operations, child processes, HTTP requests and draws that are under way. */
function pending() {
  const names = process.getActiveResourcesInfo().filter((name) => /Req|Connect|Process/.test(name));
  const inUse = agents().some(({ sockets }) => Object.keys(sockets ?? {}).length > 0);
  if (inUse || fetches.size > 0) names.push('HTTP');
  if (draws.unfinished.size > 0) names.push('Draw');
  if (!afterTraffic) return names;
  if (names.length === 0 && addon.requests() > 0) names.push('Background');
  if (timers.pending().length > 0) names.push('Timer');
  return names;
}

/** Closes the connections that are only kept in case of another request. Their pools open new ones on demand. */
function closeIdleSockets() {
  for (const { freeSockets } of agents()) {
    for (const socket of Object.values(freeSockets ?? {}).flat()) socket?.destroy();
  }
  if (fetches.size > 0) return;
  for (const socket of fetchSockets.all()) socket.destroy();
}

/**
 * Waits for what loading began, so that a connection it opens is there for the agent to see.
 * @param {number} slowdown
 * @param {boolean} hasServed then it also waits for what activations began, which every clone would otherwise finish
 */
async function settle(slowdown, hasServed) {
  afterTraffic = hasServed;
  const deadline = performance.now() + (hasServed ? LIMIT_AFTER_TRAFFIC_MS : Math.min(MAX_LIMIT_MS, LIMIT_MS * slowdown));
  // Two quiet looks in a row, because one step's callback often starts the next from a timer.
  for (let quiet = 0, traffic = 0; quiet < (traffic > 0 ? LOOKS_WITHOUT_TRAFFIC : 2) && performance.now() < deadline; ) {
    await sleep(POLL_MS);
    if (timers.pending().some(({ dueAt }) => dueAt > deadline)) break;
    const before = traffic;
    traffic = connections.traffic();
    quiet = pending().length === 0 && traffic === before ? quiet + 1 : 0;
  }
  closeIdleSockets();
  // A destroyed socket leaves its pool at the end of a turn of the event loop.
  await nextTurn();
  await nextTurn();
}

/** @returns {string | undefined} */
function whyUnfinished() {
  const [timer] = timers.pending();
  const [request] = pending();
  if (!request) return undefined;
  const [work, advice] = timer
    ? [`a timer of ${timer.delayMs} ms`, 'Clear it before main returns or in beforeSnapshot, or unref() it if every clone should have it']
    : [`a request (${request})`, 'Await it in main, or end it in beforeSnapshot'];
  return `${work} that an activation began is still pending, and every clone would repeat its work. ${advice}`;
}

/**
 * Stops watching. Call with no turn of the event loop between this and the hypercall.
 * @returns {string | undefined} why clones would not be like fresh processes, if so
 */
function whyUnsafe() {
  process.off('worker', noteWorker);
  for (const [name, listener] of Object.entries(HTTP_EVENTS)) unsubscribe(name, listener);
  timers.enter('over');
  if (workers.size > 0) return `a worker thread ${afterTraffic ? '' : 'started at load '}is still running, and cannot be reseeded`;
  if (afterTraffic) return whyUnfinished();
  const network = pending().some((name) => /AddrInfo|NameInfo|Connect/.test(name));
  return network ? 'a DNS lookup or a connection begun at load is still under way' : undefined;
}

module.exports = { watch, settle, whyUnsafe };
