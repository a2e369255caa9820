// A warm-up by real callers: the process serves activations, and becomes the snapshot when the host says so.
'use strict';

const draws = require('./clones/draws.js');
const timers = require('./clones/timers.js');
const { sendControl } = require('./frames.js');

const ACTIVATION_VARIABLES = ['__OW_ACTIVATION_ID', '__OW_TRANSACTION_ID', '__OW_DEADLINE'];

/**
 * @param {import('./activations.js').Activations} activations
 * @param {import('./activations.js').Entry} entry
 * @param {number} overheadBytes
 */
async function serveUntilSaved(activations, entry, overheadBytes) {
  timers.enter('serving');
  sendControl('serving', { overheadBytes });
  await activations.serveUntilSave(entry, draws.beforeActivation);
  draws.afterTraffic();
  for (const name of ACTIVATION_VARIABLES) delete process.env[name];
}

module.exports = { serveUntilSaved };
