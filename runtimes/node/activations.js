// Runs activations: parameters in, and out a result with the statuses and error texts of OpenWhisk's own runtime.
'use strict';

const { divert } = require('./logs.js');

// Saved before any action can replace them.
const { parse, stringify } = JSON;
const { hrtime } = process;

/** @typedef {import('./frames.js').Header} Header */
/** @typedef {(parameters: any) => unknown} Entry */
/** @typedef {{error?: string, body?: string}} Outcome */

/**
 * @param {unknown} thrown
 * @returns {string}
 */
function textOf(thrown) {
  try {
    return String(thrown);
  } catch {
    return Object.prototype.toString.call(thrown);
  }
}

/**
 * @param {unknown} error
 * @returns {Outcome}
 */
function threw(error) {
  console.error(error);
  return { error: `An error has occurred: ${textOf(error)}` };
}

/**
 * @param {unknown} result
 * @returns {Outcome}
 */
function returned(result = {}) {
  if (typeof result !== 'object') {
    console.error(`Result must be of type object but has type "${typeof result}":`, result);
    return { error: 'The action did not return a dictionary.' };
  }
  try {
    return { body: stringify(result) };
  } catch (error) {
    return threw(error);
  }
}

/**
 * Sets an activation's variables, and returns its parameters.
 * @param {string} request
 * @returns {unknown}
 */
function unpack(request) {
  const { env, value } = parse(request);
  for (const name in env) process.env[name] = env[name];
  return value ?? {};
}

class Activations {
  /** @type {Entry | null} */
  #entry = null;
  /** @type {[Header, string][]} */
  #early = [];
  /** @type {ReturnType<typeof divert> | null} */
  #sinks = null;
  /** @type {{beforeEach: () => void, onSave: () => void} | null} */
  #traffic = null;
  #serializeError;

  /** @type {(header: Header, body?: string | Buffer) => void} */
  send = () => {};

  /**
   * Gives the hot functions to report with a result.
   * @type {() => unknown[] | undefined}
   */
  profile = () => undefined;

  /** @type {Pick<import('./jit/observer.js').Observer, 'news' | 'take'> | null} gives the names to report with a result */
  observer = null;

  /** @type {(() => void) | null} is called once, just before the first call of the entry point */
  beforeFirst = null;

  /** @param {(error: unknown) => unknown} serializeError */
  constructor(serializeError) {
    this.#serializeError = serializeError;
  }

  /** Call before the action loads, as logging libraries save `process.stdout.write`. */
  allowConcurrency() {
    this.#sinks = divert();
  }

  /**
   * Starts running activations, beginning with any that have been waiting.
   * @param {Entry} entry
   */
  serve(entry) {
    this.#entry = entry;
    for (const [header, body] of this.#early.splice(0)) this.receive(header, body);
  }

  /**
   * Runs activations until `save` arrives. Later ones wait for `serve`.
   * @param {Entry} entry
   * @param {() => void} beforeEach
   */
  async serveUntilSave(entry, beforeEach) {
    await new Promise((resolve) => {
      this.#traffic = { beforeEach, onSave: () => resolve(undefined) };
      this.serve(entry);
    });
  }

  /**
   * @param {Header} header
   * @param {string} body
   */
  receive(header, body) {
    const entry = this.#entry;
    if (!entry) {
      this.#early.push([header, body]);
      return;
    }
    if (this.#traffic && header.type === 'save') {
      this.#traffic.onSave();
      this.#entry = this.#traffic = null;
      return;
    }
    this.#traffic?.beforeEach();
    const { id } = header;
    /** @type {import('./logs.js').Sink} */
    const sink = { write: (stream, text) => this.send({ type: 'log', id, fields: { stream } }, text) };
    if (this.#sinks) this.#sinks.run(sink, () => this.#run(entry, id, body, sink));
    else this.#run(entry, id, body, sink);
  }

  /**
   * @param {Entry} entry
   * @param {Header['id']} id
   * @param {string} request
   * @param {import('./logs.js').Sink} sink
   */
  async #run(entry, id, request, sink) {
    const parameters = unpack(request);
    if (this.beforeFirst) {
      this.beforeFirst();
      this.beforeFirst = null;
      // What the way here had to compile is not the action's doing, and no reason for another snapshot.
      if (this.observer) this.observer.news[0] = 0;
    }
    const entered = hrtime();
    const outcome = await this.#call(entry, parameters);
    sink.write = null;
    this.#answer(id, entered, outcome);
  }

  /**
   * Answers as if the entry point had returned nothing. It makes no promise, as an action may have hooks on those.
   * @param {Header} header
   * @param {string} request
   */
  rehearse({ id }, request) {
    unpack(request);
    this.#answer(id, hrtime(), returned({}));
  }

  /**
   * @param {Header['id']} id
   * @param {[number, number]} entered
   * @param {Outcome} outcome
   */
  #answer(id, entered, { error, body }) {
    const profile = this.profile();
    const learned = this.observer?.news[0] ? this.observer.take() : undefined;
    const fields = error === undefined && !profile && !learned ? undefined : { error, profile, learned };
    this.send({ type: 'result', id, ns: entered[0] * 1e9 + entered[1], fields }, body);
  }

  /**
   * A throw is the developer's error, and a rejection the application's.
   * @param {Entry} entry
   * @param {unknown} parameters
   * @returns {Outcome | Promise<Outcome>}
   */
  #call(entry, parameters) {
    if (typeof parameters !== 'object') {
      return { error: `Internal system error: the argument must be a dictionary but has type '${typeof parameters}'.` };
    }
    try {
      return Promise.resolve(entry(parameters)).then(returned, (reason) => this.#rejected(reason));
    } catch (error) {
      return threw(error);
    }
  }

  /** @param {unknown} reason */
  #rejected(reason) {
    try {
      return returned({ error: reason ? this.#serializeError(reason) : {} });
    } catch (error) {
      return returned({ error: /** @type {Error} */ (error).message });
    }
  }
}

module.exports = { Activations, textOf };
