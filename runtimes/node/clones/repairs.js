// The repairs that packages.tsv names. Each is shown a draw that its package has made, and returns what a clone must do
// about it. One that does not recognise the draw returns nothing, and the action is then loaded anew in each VM.
'use strict';

const { randomBytes, randomFillSync } = require('node:crypto');

/** @typedef {(() => unknown) & {target?: object}} Step One with a target is needed only while something else holds that. */
/** @typedef {(draw: {value: unknown, receiver: any}) => Step | 'passes' | undefined} Repair */

const [PROCESS_BYTES, UUID_BYTES, SMALLEST_POOL] = [5, 16, 128];

const nothing = () => {};

/**
 * @template {object} T
 * @param {T} target
 * @param {(target: T) => unknown} mend
 * @returns {Step}
 */
const mending = (target, mend) => Object.assign(() => mend(target), { target });

/** @param {Uint8Array} bytes */
function redrawUuid(bytes) {
  randomFillSync(bytes);
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
}

/** @returns {any[]} those that events outside any request belong to */
function sentryScopes() {
  const carriers = Object.values(/** @type {any} */ (globalThis).__SENTRY__ ?? {});
  return carriers.flatMap((one) => [one?.globalScope, one?.defaultIsolationScope, one?.defaultCurrentScope]).filter(Boolean);
}

function renewSentry() {
  for (const scope of sentryScopes()) {
    const context = scope.getPropagationContext();
    const session = scope.getSession();
    if (session) session.sid = randomBytes(16).toString('hex');
    // One with a parent goes on with a trace that it was given.
    if (context.parentSpanId) continue;
    Object.assign(context, { traceId: randomBytes(16).toString('hex'), sampleRand: randomBytes(4).readUInt32BE() / 2 ** 32 });
    for (const name of ['spanId', 'propagationSpanId']) context[name] &&= randomBytes(8).toString('hex');
  }
}

/** @type {Record<string, Repair>} */
module.exports = {
  // The counter's start may be shared once the bytes that stand for the process are not. A UUID goes to the caller.
  'repair-object-id'({ value }) {
    if (typeof value === 'number') return nothing;
    if (!(value instanceof Uint8Array)) return undefined;
    return value.length === PROCESS_BYTES ? mending(value, randomFillSync) : 'passes';
  },

  // A pooled session goes on using the bytes that were drawn for its ID. The other draws are nonces and delays.
  'repair-session-id': ({ value }) => (value instanceof Uint8Array && value.length === UUID_BYTES ? mending(value, redrawUuid) : nothing),

  'repair-pool': ({ value }) => (value instanceof Uint8Array && value.length >= SMALLEST_POOL ? mending(value, randomFillSync) : nothing),

  // Releases before 8 keep their scopes elsewhere.
  'repair-sentry': () => (/** @type {any} */ (globalThis).__SENTRY__?.version ? renewSentry : undefined),

  // The draw is the seed of a Mersenne Twister that the user gave none.
  'repair-twister'({ receiver }) {
    if (typeof receiver?.init_by_array !== 'function') return undefined;
    return mending(receiver, (twister) => twister.init_by_array([...randomFillSync(new Uint16Array(16))], 16));
  },
};
