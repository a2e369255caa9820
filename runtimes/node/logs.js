// Standard output and error: written through at once, and told apart by activation when several run together.
'use strict';

const { AsyncLocalStorage } = require('node:async_hooks');
const { writeSync } = require('node:fs');
const { format } = require('node:util');

/** @typedef {{write: ((stream: string, text: Buffer) => void) | null}} Sink `write` is null once its activation is over. */

const STREAMS = /** @type {const} */ (['stdout', 'stderr']);

/** Node.js queues what does not fit in a pipe, so a result could overtake its logs. */
function writeThrough() {
  for (const name of STREAMS) /** @type {any} */ (process[name])._handle.setBlocking(true);
}

/**
 * Diverts output to the sink of the activation that caused it. This slows every promise, so it is only for concurrency.
 * @returns {AsyncLocalStorage<Sink>}
 */
function divert() {
  /** @type {AsyncLocalStorage<Sink>} */
  const sinks = new AsyncLocalStorage();
  for (const name of STREAMS) {
    /** @type {any} */
    const stream = process[name];
    const write = stream.write;
    stream.write = (/** @type {any} */ chunk, /** @type {any[]} */ ...rest) => {
      const sink = sinks.getStore();
      if (!sink?.write) return write.call(stream, chunk, ...rest);
      sink.write(name, Buffer.from(chunk, typeof rest[0] === 'string' ? /** @type {any} */ (rest[0]) : undefined));
      if (typeof rest.at(-1) === 'function') process.nextTick(rest.at(-1));
      return true;
    };
  }
  return sinks;
}

/**
 * Tells the user something, whatever the action has done to `console`.
 * @param {unknown[]} parts
 */
function warn(...parts) {
  writeSync(2, `fireworks: ${format('%s', ...parts)}\n`);
}

module.exports = { writeThrough, divert, warn };
