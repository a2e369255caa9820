// Runs the launcher's own code ahead of need, so that snapshots hold it loaded and compiled to bytecode.
'use strict';

const { Console } = require('node:console');
const { Writable } = require('node:stream');
const { annotate } = require('../../annotator/node/annotate.js');
const { findEntry } = require('../../annotator/node/entry.js');
const { Activations } = require('./activations.js');
const { decoder, encode } = require('./frames.js');
const { describe } = require('./jit/signature.js');

// Node.js compiles these from source when V8 has flags that its own code cache was not made with, as it has here.
const COMMON_MODULES = [
  ...['assert', 'child_process', 'dns', 'events', 'fs/promises', 'os', 'querystring', 'readline', 'stream/promises'],
  ...['string_decoder', 'tls', 'tty', 'worker_threads', 'zlib'],
];

const PARAMETERS = { text: 'é', count: 1, list: [0.5], digits: '1' };

/**
 * Takes made-up activations from a frame to a result that goes nowhere.
 * @param {(error: unknown) => unknown} serializeError
 */
async function rehearseActivation(serializeError) {
  const request = encode({ type: 'run', id: 'rehearsal' }, JSON.stringify({ env: { PATH: process.env.PATH }, value: PARAMETERS }));
  for (const entry of [(/** @type {unknown} */ value) => value, () => Promise.reject(new Error('rehearsal'))]) {
    await new Promise((resolve) => {
      const activations = new Activations((header, body) => resolve(encode(header, body)), serializeError);
      activations.serve(entry);
      decoder((header, body) => activations.receive(header, body))(request, request.length);
    });
  }
}

/** What is worth having in the base snapshot, which every action shares. */
function rehearseLoading() {
  for (const name of COMMON_MODULES) require(`node:${name}`);
  new Console(new Writable({ write: (_chunk, _encoding, done) => done() })).log('%s', 'rehearsal', PARAMETERS);
  process.stdout.write('');
  annotate(findEntry({ dir: __dirname, main: 'math-random.install' }), true);
  describe([PARAMETERS], new Set(Object.keys(PARAMETERS)));
}

module.exports = { rehearseActivation, rehearseLoading };
