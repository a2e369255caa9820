// The Node.js launcher: the process's life, from the base snapshot through an action's to serving activations.
// docs/guest-protocol.md is its contract with the agent.
'use strict';

const { findEntry, readSource } = require('../../annotator/node/entry.js');
const { appendSteps } = require('../../annotator/node/handler.js');
const { Activations, textOf } = require('./activations.js');
const { openActivations, receiveControl, sendControl } = require('./frames.js');
const { interceptRequire, loadAction } = require('./loader.js');
const logs = require('./logs.js');
const randomness = require('./randomness.js');
const settling = require('./settle.js');
const { warmUp } = require('./warmup.js');

const { exit } = process;

function fail(what, error) {
  sendControl({ type: 'failed', error: `${what}: ${textOf(error?.stack || error)}` });
  return exit(1);
}

function annotate(request) {
  const entry = findEntry(request);
  return { entry, source: appendSteps(readSource(entry.file), entry.single ? entry.name : undefined) };
}

async function load(request, activations) {
  randomness.reseed();
  Object.assign(process.env, request.env);
  process.chdir(request.dir);
  if (request.concurrency > 1) activations.allowConcurrency();
  if (request.snapshot) settling.watch();
  const { entry, source } = annotate(request);
  const sources = new Map([[entry.file, source]]);
  const release = interceptRequire(entry.dir, sources, () => {});
  const action = await loadAction(entry, request.main, sources, () => {});
  sendControl({ type: 'loaded' });
  await action.steps({
    entry: action.entry,
    async jit() {
      if (request.snapshot) await warmUp(action.entry, request.warmup ?? [], () => {});
      release();
    },
    async hypercall() {
      if (!request.snapshot) return;
      await action.beforeSnapshot?.();
      await settling.settle(3000);
      globalThis.gc?.();
      sendControl({ type: 'hypercall', afterRestore: !!action.afterRestore, unsafe: settling.whyUnsafe() });
      const { probe } = receiveControl();
      randomness.reseed();
      if (probe) {
        sendControl({ type: 'alive' });
        for (;;) receiveControl();
      }
      await action.afterRestore?.();
    },
    onParameters: (call) => activations.serve(call),
  });
}

async function main() {
  logs.writeThrough();
  randomness.install();
  const { serializeError } = await import('serialize-error');
  const activations = new Activations(openActivations((header, body) => activations.receive(header, body)), serializeError);
  sendControl({ type: 'ready' });
  const request = receiveControl();
  if (request.type === 'load') return load(request, activations);
  sendControl({ type: 'annotated', functions: [] }, annotate(request).source);
  return exit(0);
}

main().catch((error) => {
  console.error('Error during initialization:', error);
  fail('Initialization has failed due to', error);
});
