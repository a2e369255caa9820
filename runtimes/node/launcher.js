// The Node.js launcher: the process's life, from the base snapshot through an action's to serving activations.
// docs/guest-protocol.md is its contract with the agent.
'use strict';

const { annotate, syntaxErrors } = require('../../annotator/node/annotate.js');
const { findEntry } = require('../../annotator/node/entry.js');
const { Activations, textOf } = require('./activations.js');
const { bridge } = require('./bridge.js');
const { followWallClock } = require('./clock.js');
const { openActivations, receiveControl, sendControl } = require('./frames.js');
const { Functions } = require('./jit/functions.js');
const { recordBuiltins } = require('./jit/isolation.js');
const { compiled, jit } = require('./jit/jit.js');
const { compileEagerly } = require('./jit/v8.js');
const { interceptRequire, loadAction } = require('./loader.js');
const logs = require('./logs.js');
const randomness = require('./randomness.js');
const { rehearseActivation, rehearseLoading } = require('./rehearsal.js');
const settling = require('./settle.js');
const { measureSlowdown } = require('./time.js');

const { exit, memoryUsage } = process;

/**
 * @typedef {object} Request The fields of `load` and `annotate`.
 * @property {string} dir
 * @property {string} [file]
 * @property {string} [main]
 * @property {Record<string, string>} [env]
 * @property {number} [concurrency]
 * @property {boolean} [snapshot]
 * @property {boolean} [jit]
 * @property {unknown[]} [warmup]
 * @property {unknown[]} [profile]
 */

const INITIALIZATION = 'Initialization has failed due to';

/**
 * @param {string} what
 * @param {any} error
 * @returns {never}
 */
function fail(what, error) {
  sendControl({ type: 'failed', error: `${what}: ${textOf(error?.stack || error)}` });
  return exit(1);
}

function reseed() {
  try {
    randomness.reseed();
  } catch (error) {
    fail('The random number generators could not be reseeded', error);
  }
}

/**
 * @param {string} name
 * @param {() => unknown} hook
 */
async function runHook(name, hook) {
  try {
    await hook();
  } catch (error) {
    fail(`The action's ${name} hook failed`, error);
  }
}

/**
 * Blocks for the snapshot, and returns in each clone that is to serve.
 * @param {Record<string, unknown>} fields
 */
function hypercall(fields) {
  sendControl({ type: 'hypercall', ...fields });
  for (;;) {
    const { probe } = receiveControl();
    reseed();
    if (!probe) return;
    sendControl({ type: 'alive' });
  }
}

/**
 * @param {Request} request
 * @param {Activations} activations
 * @param {number} slowdown
 */
async function load(request, activations, slowdown) {
  reseed();
  Object.assign(process.env, request.env);
  process.chdir(request.dir);
  if ((request.concurrency ?? 1) > 1) activations.allowConcurrency();
  if (request.snapshot) settling.watch();

  const entry = findEntry(request);
  const before = memoryUsage.rss();
  const annotation = annotate(entry, Boolean(request.jit));
  let overheadBytes = request.jit ? Math.max(0, memoryUsage.rss() - before) : 0;
  const functions = new Functions(annotation);
  bridge.functions = functions;
  const eagerly = request.jit ? compileEagerly : () => {};
  const stopRewriting = interceptRequire(entry.dir, annotation.sources, eagerly);
  const action = await loadAction(entry, annotation.sources, eagerly);
  sendControl({ type: 'loaded' });

  await action.steps({
    entry: action.entry,
    async jit() {
      if (request.snapshot) overheadBytes += await jit(functions, action, request, slowdown);
    },
    async hypercall() {
      if (!request.snapshot) return stopRewriting();
      if (action.beforeSnapshot) await runHook('beforeSnapshot', action.beforeSnapshot);
      await settling.settle(slowdown);
      stopRewriting();
      const candidates = functions.all.filter(({ pure, probed }) => pure && probed).length;
      if (candidates > 0) activations.profile = () => functions.afterActivation();
      functions.watch(true);
      const unsafe = settling.whyUnsafe();
      hypercall({ jit: compiled(functions), candidates, afterRestore: Boolean(action.afterRestore), unsafe, overheadBytes });
      if (action.afterRestore) await runHook('afterRestore', action.afterRestore);
    },
    onParameters: (call) => activations.serve(call),
  });
}

/** @param {Request} request */
function answerAnnotate(request) {
  const entry = findEntry(request);
  const broken = syntaxErrors(entry).find(({ file }) => file === entry.file);
  if (broken) throw broken.text;
  const { report, sources } = annotate(entry, Boolean(request.jit));
  sendControl({ type: 'annotated', functions: report }, sources.get(entry.file));
  // The agent ends the process. Until then, its exit could be taken for a crash.
  for (;;) receiveControl();
}

async function main() {
  logs.writeThrough();
  followWallClock();
  randomness.install();
  recordBuiltins();
  const { serializeError } = await import('serialize-error');
  const send = openActivations((header, body) => activations.receive(header, body));
  /** @type {Activations} */
  const activations = new Activations(send, serializeError);
  rehearseLoading();
  await rehearseActivation(serializeError);
  const slowdown = measureSlowdown();
  globalThis.gc?.();

  sendControl({ type: 'ready' });
  const request = /** @type {Request & {type: string}} */ (receiveControl());
  if (request.type === 'annotate') answerAnnotate(request);
  else await load(request, activations, slowdown);
}

main().catch((error) => {
  console.error('Error during initialization:', error);
  fail(INITIALIZATION, error);
});
