// Runs the launcher's own code ahead of need, so that snapshots hold it loaded and compiled to bytecode.
'use strict';

const { Console } = require('node:console');
const { randomUUID } = require('node:crypto');
const { once } = require('node:events');
const { closeSync, openSync, readSync, writeSync } = require('node:fs');
const { connect, createServer } = require('node:net');
const { tmpdir } = require('node:os');
const { Writable } = require('node:stream');
const { annotate } = require('../../annotator/node/annotate.js');
const { findEntry } = require('../../annotator/node/entry.js');
const { Activations } = require('./activations.js');
const { decoder, encode } = require('./frames.js');
const { Functions } = require('./jit/functions.js');
const { QUIET_MODULES } = require('./jit/library.js');
const { Names } = require('./jit/names.js');
const { Observer } = require('./jit/observer.js');
const { describe } = require('./jit/signature.js');
const { assume } = require('./clones/identity.js');
const { reseed } = require('./clones/randomness.js');

const PARAMETERS = { text: 'é', count: 1, list: [0.5], digits: '1' };

const REQUEST = encode({ type: 'run', id: 1 }, JSON.stringify({ env: { __FIREWORKS_REHEARSAL: '1' }, value: PARAMETERS }));
// V8 gives a function its inline caches, and then baseline code, only once it has run for a while.
const ROUNDS = 60;
const NO_NEWS = new Observer(new Names('/', []));

/** Takes a made-up activation from a frame to a result that goes nowhere. None of the action's code runs. */
function rehearseActivation() {
  const activations = new Activations(String);
  activations.send = encode;
  activations.observer = NO_NEWS;
  decoder(activations.rehearse.bind(activations))(REQUEST, REQUEST.length);
  delete process.env.__FIREWORKS_REHEARSAL;
}

/**
 * The same with the call of an entry point, which is only for before an action has loaded.
 * @param {import('./activations.js').Entry} entry
 * @param {(error: unknown) => unknown} serializeError
 */
async function rehearseCall(entry, serializeError) {
  await new Promise((resolve) => {
    const activations = new Activations(serializeError);
    activations.send = resolve;
    activations.observer = NO_NEWS;
    activations.beforeFirst = String;
    activations.serve(entry);
    decoder(activations.receive.bind(activations))(REQUEST, REQUEST.length);
  });
  rehearseActivation();
}

/**
 * Goes through all that lies between a restore and its answer, with what Node.js adds to it.
 * @param {(error: unknown) => unknown} serializeError
 */
async function rehearseServing(serializeError) {
  const path = `${tmpdir()}/fireworks-rehearsal-${randomUUID()}`;
  const server = createServer((peer) => peer.pipe(peer)).listen(path);
  const buffer = Buffer.alloc(1);
  /** @type {import('node:net').Socket} */
  const socket = connect({ path, onread: { buffer, callback: () => socket.emit('echo') } });
  const zeros = openSync('/dev/zero', 'r+');
  await rehearseCall(() => Promise.reject(new Error('rehearsal')), serializeError);
  for (let round = 0; round < ROUNDS; round++) {
    if (socket.writableLength === 0) socket.write(buffer);
    await once(socket, 'echo');
    readSync(zeros, buffer, 0, 1, null);
    reseed();
    assume('');
    await rehearseCall(() => ({}), serializeError);
    writeSync(zeros, buffer);
  }
  closeSync(zeros);
  socket.end();
  await once(server.close(), 'close');
}

/** Nearly every action logs, which should be no reason to make its snapshot again. */
function rehearseLogging() {
  const unheard = new Console(new Writable({ write: (_chunk, _encoding, done) => done() }));
  for (const method of /** @type {const} */ (['log', 'warn', 'error'])) unheard[method]('%s %d', 'rehearsal', 1, PARAMETERS);
  for (const name of ['_stdout', '_stderr']) {
    Reflect.get(console, name).write('');
    // The console then looks for the stream again at its first use, when the action may have replaced it.
    Reflect.set(console, name, undefined);
  }
}

/** What is worth having in the base snapshot, which every action shares. */
function rehearseLoading() {
  // Node.js compiles these from source when V8 has flags that its own code cache was not made with, as it has here.
  for (const name of QUIET_MODULES) require(`node:${name}`);
  rehearseLogging();
  new Functions(annotate(findEntry({ dir: `${__dirname}/clones`, main: 'math-random.install' }), true)).afterActivation();
  describe([PARAMETERS], new Set(Object.keys(PARAMETERS)));
}

module.exports = { rehearseActivation, rehearseLoading, rehearseServing };
