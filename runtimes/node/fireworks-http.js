// Moves a URL's content to bytes or a file, and back, over the connections that the host keeps open. Every Node.js guest
// has this module pre-installed, and the launcher does not load it. docs/network.md describes it.
'use strict';

const fs = require('node:fs');
const http = require('node:http');
const net = require('node:net');
const { Readable } = require('node:stream');
const { pipeline } = require('node:stream/promises');

const PROXY = { host: '198.18.0.1', port: 3128 };
const ERROR_BYTES = 64 << 10;

/** @typedef {{ headers?: Record<string, string | number> }} Options */
/** @typedef {string | Uint8Array} Body */

let downloads = 0;

/**
 * @param {http.IncomingMessage} response
 * @param {number} limit
 * @returns {Promise<Buffer>}
 */
function read(response, limit = Infinity) {
  return new Promise((resolve, reject) => {
    /** @type {Buffer[]} */
    const chunks = [];
    let size = 0;
    const finish = () => {
      resolve(Buffer.concat(chunks, Math.min(size, limit)));
      response.destroy();
    };
    response.on('error', reject).on('end', finish).on('data', (chunk) => {
      chunks.push(chunk);
      if ((size += chunk.length) >= limit) finish();
    });
  });
}

/**
 * Resolves with an answer whose status is 2xx. Any other is an error with `status` and the start of `body`.
 * @param {string} method
 * @param {string | URL} url
 * @param {Body | Readable | undefined} body
 * @param {Options['headers']} headers
 * @param {() => net.Socket} createConnection
 */
async function request(method, url, body, headers, createConnection = () => net.connect({ ...PROXY, noDelay: true })) {
  // A URL object would resolve the dots in a path, which are part of an object's key in some stores.
  const path = `/${String(url).split('#')[0].replace(/[^!-~]+/g, encodeURIComponent)}`;
  /** @type {http.IncomingMessage} */
  const response = await new Promise((resolve, reject) => {
    // Without an agent no connection stays open, which would prevent a snapshot.
    const sent = new http.ClientRequest({ ...PROXY, method, path, headers: { 'user-agent': 'fireworks', ...headers }, createConnection }, resolve);
    sent.on('error', reject);
    if (body instanceof Readable) body.on('error', (error) => sent.destroy(error)).pipe(sent);
    else sent.end(body);
  });
  const status = Number(response.statusCode);
  if (status >= 200 && status < 300) return response;
  const start = await read(response, ERROR_BYTES);
  const message = response.headers['fireworks-error'] ? start.toString().trim() : `${method} got ${status} ${response.statusMessage}`;
  throw Object.assign(new Error(message), { status, body: start });
}

/**
 * Resolves with the URL's content.
 * @param {string | URL} url
 * @param {Options} options
 */
async function get(url, { headers } = {}) {
  return read(await request('GET', url, undefined, headers));
}

/**
 * Sends the body with POST, and resolves with the answer's.
 * @param {string | URL} url
 * @param {Body} body
 * @param {Options} options
 */
async function post(url, body, { headers } = {}) {
  return read(await request('POST', url, body, headers));
}

/**
 * Sends the body with PUT, and resolves with the answer's.
 * @param {string | URL} url
 * @param {Body} body
 * @param {Options} options
 */
async function put(url, body, { headers } = {}) {
  return read(await request('PUT', url, body, headers));
}

/**
 * Writes the URL's content to a file. If that fails, the file stays as it was.
 * @param {string | URL} url
 * @param {string} path
 * @param {Options} options
 */
async function download(url, path, { headers } = {}) {
  const partial = `${path}.${process.hrtime.bigint()}-${downloads++}.part`;
  const file = await fs.promises.open(partial, 'wx');
  try {
    await pipeline(await request('GET', url, undefined, headers), file.createWriteStream({ highWaterMark: 1 << 20 }));
    await fs.promises.rename(partial, path);
  } finally {
    await file.close();
    await fs.promises.rm(partial, { force: true });
  }
}

/**
 * Sends a file, and resolves with the answer's body.
 * @param {string | URL} url
 * @param {string} path
 * @param {Options & { method?: string }} options
 */
async function upload(url, path, { method = 'PUT', headers } = {}) {
  // Object stores want the length in advance.
  const { size } = await fs.promises.stat(path);
  const content = fs.createReadStream(path);
  try {
    return await read(await request(method, url, content, { ...headers, 'content-length': size }));
  } finally {
    content.destroy();
  }
}

/**
 * Node.js compiles its HTTP client on first use, which is most of a new VM's first request. So this makes one while the action
 * loads, on a socket that is connected to nothing.
 */
async function rehearse() {
  const socket = new net.Socket();
  socket._read = () => {};
  socket._write = socket._writev = (/** @type {any[]} */ ...args) => {
    args.at(-1)();
    socket.push('HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 1\r\n\r\n.');
  };
  // A regular expression is compiled on its second use.
  for (let use = 0; use < 2; use++) net.isIP(PROXY.host);
  await read(await request('GET', 'https://example.com/', undefined, undefined, () => socket));
}

// Only speed depends on it.
rehearse().then(rehearse).catch(() => {});

module.exports = { get, post, put, download, upload };
