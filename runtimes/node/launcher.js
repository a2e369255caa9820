// The Node.js launcher: the process's life, from the base snapshot through an action's to serving activations.
// docs/guest-protocol.md is its contract with the agent.
'use strict';

const { annotate, syntaxErrors } = require('../../annotator/node/annotate.js');
const { findEntry } = require('../../annotator/node/entry.js');
const { anticipate } = require('./anticipation.js');
const { bridge } = require('./bridge.js');
const { followWallClock } = require('./clones/clock.js');
const connections = require('./clones/connections.js');
const identity = require('./clones/identity.js');
const randomness = require('./clones/randomness.js');
const settling = require('./clones/settle.js');
const timers = require('./clones/timers.js');
const { checkEncodings } = require('./encoding.js');
const { Functions } = require('./jit/functions.js');
const { recordBuiltins } = require('./jit/isolation.js');
const { compiled, jit } = require('./jit/jit.js');
const { notCompiled } = require('./jit/notes.js');
const { compileEagerly } = require('./jit/v8.js');
const { interceptRequire, loadAction } = require('./loader.js');
const logs = require('./logs.js');
const { throwWithPlace } = require('./missing.js');
const { measureSlowdown } = require('./time.js');

// One function that a clone had to compile would take it through all of V8's parser, which doubles the code that it runs.
// So these are compiled whole, and this file hands out bound methods where it would otherwise write an arrow.
compileEagerly('');
const { Activations, textOf } = require('./activations.js');
const { exerciseV8 } = require('./exercise.js');
const { openActivations, prepareControl, receiveControl, sendControl } = require('./frames.js');
const { Learning } = require('./jit/learning.js');
compileEagerly(null);
const { watchSwitches } = require('./jit/requires.js');
const { rehearseActivation, rehearseLoading, rehearseServing } = require('./rehearsal.js');
const { serveUntilSaved } = require('./traffic.js');

const { exit, memoryUsage } = process;

/**
 * @typedef {object} Request The fields of `load` and `annotate`.
 * @property {string} dir
 * @property {string} [file]
 * @property {string[]} [notUTF8]
 * @property {boolean} [lossy]
 * @property {string} [main]
 * @property {Record<string, string>} [env]
 * @property {number} [concurrency]
 * @property {boolean} [snapshot]
 * @property {boolean} [acceptsSharing]
 * @property {boolean} [jit]
 * @property {unknown[]} [warmup]
 * @property {unknown[]} [profile]
 * @property {unknown[]} [learned]
 * @property {boolean} [learn]
 * @property {boolean} [traffic]
 */

const INITIALIZATION = 'Initialization has failed due to';

/**
 * @param {string} what
 * @param {any} error
 * @returns {never}
 */
function fail(what, error) {
  sendControl('failed', { error: `${what}: ${textOf(error?.stack || error)}` });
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
 * @param {Record<string, unknown>} report
 */
function hypercall(report) {
  // A collection has dropped the hidden classes that an activation needs.
  rehearseActivation();
  sendControl('hypercall', report);
  for (;;) {
    const frame = receiveControl();
    reseed();
    if (!frame[0].fields?.probe) return identity.assume(frame[1]);
    exerciseV8();
    rehearseActivation();
    sendControl('alive');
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
  if (request.snapshot) {
    settling.watch();
    randomness.watch();
    if (request.traffic) timers.watch();
  }

  const entry = findEntry(request);
  checkEncodings(entry, request, true);
  const before = memoryUsage.rss();
  const annotation = annotate(entry, Boolean(request.jit));
  let overheadBytes = request.jit ? Math.max(0, memoryUsage.rss() - before) : 0;
  const functions = new Functions(annotation);
  bridge.functions = functions;
  const eagerly = request.jit ? compileEagerly : () => {};
  const learning = request.jit ? new Learning(entry.dir, request) : undefined;
  const stopRewriting = interceptRequire(entry.dir, annotation.sources, eagerly, learning?.files ?? new Set());
  const action = await loadAction(entry, annotation.sources, eagerly).catch((error) => throwWithPlace(error, entry.dir));
  sendControl('loaded');

  await action.steps({
    entry: action.entry,
    async jit() {
      if (!request.snapshot) return;
      const compilerBytes = await jit(functions, action, request, slowdown, async () => learning?.prepare(stopRewriting, slowdown));
      overheadBytes += compilerBytes + (learning?.overheadBytes ?? 0);
    },
    async hypercall() {
      if (!request.snapshot) return stopRewriting();
      if (request.traffic) await serveUntilSaved(activations, action.entry, overheadBytes);
      if (action.beforeSnapshot) await runHook('beforeSnapshot', action.beforeSnapshot);
      await settling.settle(slowdown, Boolean(request.traffic));
      stopRewriting();
      // After traffic there is nothing left to find out, and looking would slow each clone's first call.
      const candidates = request.traffic ? 0 : functions.all.filter(({ pure, probed }) => pure && probed).length;
      if (candidates > 0) activations.profile = functions.afterActivation.bind(functions);
      functions.watch(!request.traffic);
      const { unsafe: sharing, steps } = randomness.beforeSnapshot(Boolean(request.acceptsSharing));
      const unsafe = settling.whyUnsafe() ?? sharing ?? learning?.unsafe;
      const reset = connections.close();
      identity.beforeSnapshot();
      activations.beforeFirst = prepareControl('entering');
      const optimized = compiled(functions);
      const notes = { notCompiled: notCompiled(annotation.report, functions, optimized), ...learning?.notes };
      activations.observer = learning?.observe() ?? null;
      hypercall({ jit: optimized, candidates, afterRestore: Boolean(action.afterRestore), unsafe, overheadBytes, notes });
      for (let at = 0; at < steps.length; at++) steps[at]();
      if (reset.length > 0) await connections.giveUp(reset);
      if (action.afterRestore) await runHook('afterRestore', action.afterRestore);
    },
    onParameters: activations.serve.bind(activations),
  });
}

/** @param {Request} request */
function answerAnnotate(request) {
  const entry = findEntry(request);
  checkEncodings(entry, request, false);
  const broken = syntaxErrors(entry).find(({ file }) => file === entry.file);
  if (broken) throw broken.text;
  const { report, sources } = annotate(entry, Boolean(request.jit));
  sendControl('annotated', { functions: report }, sources.get(entry.file));
  // The agent ends the process. Until then, its exit could be taken for a crash.
  for (;;) receiveControl();
}

async function main() {
  // The action's child processes are not watched.
  delete process.env.LD_PRELOAD;
  logs.writeThrough();
  followWallClock();
  randomness.install();
  identity.install();
  watchSwitches();
  recordBuiltins();
  const { serializeError } = await import('serialize-error');
  const activations = new Activations(serializeError);
  activations.send = openActivations(activations.receive.bind(activations));
  rehearseLoading();
  await anticipate();
  await rehearseServing(serializeError);
  const slowdown = measureSlowdown();
  globalThis.gc?.();

  sendControl('ready');
  const [{ type, fields }] = receiveControl();
  const request = /** @type {Request} */ (fields);
  if (type === 'annotate') answerAnnotate(request);
  else await load(request, activations, slowdown);
}

main().catch((error) => {
  console.error('Error during initialization:', error);
  fail(INITIALIZATION, error);
});
