// The repairs that packages.tsv names. Each is shown a draw that its package has made, and returns what a clone must do
// about it. One that does not recognise the draw returns nothing, and the action is then loaded anew in each VM.
'use strict';

const { randomFillSync } = require('node:crypto');

/** @typedef {(draw: {value: unknown, receiver: any}) => (() => unknown) | undefined} Repair */

const OBJECT_ID_PROCESS_BYTES = 5;

/** @type {Record<string, Repair>} */
module.exports = {
  // The start of the counter may be shared, once the bytes that stand for the process are not.
  'repair-object-id'({ value }) {
    if (typeof value === 'number') return () => {};
    if (value instanceof Uint8Array && value.length === OBJECT_ID_PROCESS_BYTES) return () => randomFillSync(value);
    return undefined;
  },

  // The draw is the seed of a Mersenne Twister that the user gave none.
  'repair-twister'({ receiver }) {
    if (typeof receiver?.init_by_array !== 'function') return undefined;
    return () => receiver.init_by_array([...randomFillSync(new Uint16Array(16))], 16);
  },
};
