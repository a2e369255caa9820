// What a module may ask of Node.js's own library while it is loaded ahead of need. Whatever is not listed is refused.
'use strict';

const { FETCH_CLASSES } = require('../dispatcher.js');

const { getOwnPropertyDescriptor, ownKeys } = Reflect;

/** Loading one of these changes nothing else, and prints nothing. The base snapshot has them all. */
const QUIET_MODULES = [
  ...['assert', 'assert/strict', 'async_hooks', 'buffer', 'child_process', 'console', 'constants', 'crypto', 'dgram'],
  ...['diagnostics_channel', 'dns', 'dns/promises', 'events', 'fs', 'fs/promises', 'http', 'http2', 'https', 'module', 'net', 'os'],
  ...['path', 'path/posix', 'perf_hooks', 'process', 'querystring', 'readline', 'stream', 'stream/consumers', 'stream/promises'],
  ...['stream/web', 'string_decoder', 'timers', 'timers/promises', 'tls', 'tty', 'url', 'util', 'util/types', 'v8', 'vm'],
  ...['worker_threads', 'zlib'],
];

/**
 * @typedef {'private' | 'shared' | 'query' | 'file' | 'getter'} Permit
 *   `private`: it works only on its arguments, and its result is the caller's alone. util.format is not one: it sees through a proxy.
 *   `shared`: likewise, but its result may be others' too, or may act when it is used.
 *   `query`: it reads the process's state, so it is asked again before the module is used.
 *   `file`: it reads the file that its first argument names.
 *   `getter`: it is one of Node.js's own, and gives a property of a module or of the global object.
 */

/**
 * @param {object} holder
 * @param {'value' | 'get' | 'set'} part
 * @returns {unknown[]}
 */
const partsOf = (holder, part) => ownKeys(holder).map((key) => getOwnPropertyDescriptor(holder, key)?.[part]);

/** @param {{prototype: object}} type */
const membersOf = (type) => [type, ...[type.prototype].flatMap((one) => [...partsOf(one, 'value'), ...partsOf(one, 'get'), ...partsOf(one, 'set')])];

/**
 * Call before the action loads, since it goes by identity.
 * @returns {Map<unknown, Permit>}
 */
function findPermits() {
  /** @type {Record<string, any>} */
  const modules = Object.fromEntries(QUIET_MODULES.map((name) => [name, require(`node:${name}`)]));
  const { assert, async_hooks, crypto, diagnostics_channel, events, fs, os, path, querystring, string_decoder, tty, url, util } = modules;
  const holders = [...Object.values(modules), globalThis, process.features, /** @type {any} */ (globalThis).Navigator?.prototype ?? {}];
  // These open a stream, or set the global dispatcher.
  const acting = [...FETCH_CLASSES, 'stdin', 'localStorage'].flatMap((name) => holders.map((holder) => getOwnPropertyDescriptor(holder, name)?.get));
  /** @type {Record<Permit, unknown[]>} */
  const groups = {
    getter: holders.flatMap((holder) => partsOf(holder, 'get')).filter((get) => !acting.includes(/** @type {any} */ (get)) && !/deprecat|warn/i.test(String(get))),
    private: [
      ...[Buffer, events, URL, URLSearchParams, TextDecoder, TextEncoder, string_decoder.StringDecoder, crypto.Hash].flatMap(membersOf),
      ...[...partsOf(Buffer, 'value'), ...partsOf(util.types, 'value'), ...partsOf(querystring, 'value')],
      ...[util.inherits, util.promisify, util.callbackify, url.fileURLToPath, events.init],
      ...[assert, assert.equal, assert.strictEqual, crypto.createHash, crypto.getHashes, crypto.getCiphers, atob, btoa],
      ...[path.join, path.dirname, path.basename, path.extname, path.normalize, path.isAbsolute, path.parse],
    ].filter((member) => member !== Buffer && member !== crypto.Hash),
    shared: [util.deprecate, util.debuglog, async_hooks.AsyncLocalStorage, diagnostics_channel.channel, diagnostics_channel.tracingChannel],
    query: [process.cwd, path.resolve, path.relative, tty.isatty, fs.existsSync, os.platform, os.type, os.arch, os.release, os.endianness, os.tmpdir, os.homedir],
    file: [fs.readFileSync],
  };
  return new Map(Object.entries(groups).flatMap(([permit, members]) => members.flatMap((one) => (typeof one === 'function' ? [[one, /** @type {Permit} */ (permit)]] : []))));
}

module.exports = { QUIET_MODULES, findPermits };
