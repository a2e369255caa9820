// Stands in for the guest agent: starts the real launcher, and talks to it over descriptors 3 and 4.
'use strict';

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { EventEmitter, once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { decoder, encode } = require('../frames.js');

const RUNTIME = path.join(__dirname, '..');
const FLAGS = fs.readFileSync(path.join(RUNTIME, 'flags'), 'utf8').trim().split('\n');
const DEADLINE_MS = 30_000;

/** Writes an action's files to a folder that has the pre-installed packages above it, as in a guest. */
function writeAction(t, files) {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'fireworks-node-')));
  t.after(() => fs.rmSync(root, { recursive: true }));
  fs.symlinkSync(path.join(RUNTIME, '../../node_modules'), path.join(root, 'node_modules'));
  const dir = path.join(root, 'action');
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(dir, name)), { recursive: true });
    fs.writeFileSync(path.join(dir, name), text);
  }
  return dir;
}

class Agent {
  #changes = new EventEmitter();
  #frames = { 3: [], 4: [] };
  #closed = false;
  #runs = 0;
  stdout = '';
  stderr = '';
  logs = [];
  learned = [];

  /** `code` is one file's text, or an archive's files by name. With `warmed`, the launcher starts exactly as in a guest. */
  constructor(t, code, { env = {}, flags = [], warmed = false } = {}) {
    const single = typeof code === 'string';
    this.dir = writeAction(t, single ? { 'index.js': code } : code);
    this.action = { dir: this.dir, file: single ? 'index.js' : '', main: 'main' };
    const shortcut = warmed ? [] : ['--require', path.join(__dirname, 'unwarmed.js')];
    const args = ['--max-old-space-size=256', ...FLAGS, ...shortcut, ...flags, path.join(RUNTIME, 'launcher.js')];
    const LD_PRELOAD = `${path.join(RUNTIME, '../clones/preload.so')} ${env.LD_PRELOAD ?? ''}`;
    const stdio = ['ignore', 'pipe', 'pipe', 'pipe', 'pipe'];
    this.child = spawn(process.execPath, args, { stdio, detached: true, env: { PATH: process.env.PATH, ...env, LD_PRELOAD } });
    // Its whole group, as a child of its own would hold the pipes open.
    t.after(() => this.#closed || process.kill(-this.child.pid, 'SIGKILL'));
    for (const name of ['stdout', 'stderr']) {
      this.child[name].setEncoding('utf8').on('data', (text) => (this[name] += text));
    }
    for (const fd of [3, 4]) {
      const decode = decoder(({ fields, ...header }, body) => {
        this.learned.push(...(fields?.learned ?? []));
        if (header.type === 'entering') this.entered = true;
        else (header.type === 'log' ? this.logs : this.#frames[fd]).push({ ...header, ...fields, body });
        this.#changes.emit('change');
      });
      this.child.stdio[fd].on('data', (piece) => decode(piece, piece.length));
      // A launcher that has failed resets its sockets; next() reports that with its output.
      this.child.stdio[fd].on('error', () => {});
    }
    this.child.on('close', () => {
      this.#closed = true;
      this.#changes.emit('change');
    });
  }

  async #until(done) {
    const signal = AbortSignal.timeout(DEADLINE_MS);
    while (!done()) await once(this.#changes, 'change', { signal });
  }

  send({ type, body, ...fields }) {
    this.child.stdio[3].write(encode({ type, fields: Object.keys(fields).length > 0 ? fields : undefined }, body));
  }

  async next(type, fd = 3) {
    await this.#until(() => this.#frames[fd].length > 0 || this.#closed);
    const frame = this.#frames[fd].shift();
    assert.equal(frame?.type, type, `wanted ${type}, got ${JSON.stringify(frame)}\n${this.stderr}`);
    return frame;
  }

  /** Sends the first request, and returns the answer to it. */
  async request(type, fields, answer) {
    await this.next('ready');
    this.send({ type, ...this.action, ...fields });
    return this.next(answer);
  }

  async load(fields) {
    await this.request('load', fields, 'loaded');
    return this;
  }

  /** Loads as far as the hypercall, and returns it. */
  async snapshot(fields) {
    await this.load({ snapshot: true, ...fields });
    this.hypercall = await this.next('hypercall');
    return this.hypercall;
  }

  async restore(fields) {
    await this.snapshot(fields);
    this.send({ type: 'resume' });
    return this;
  }

  /** Loads for a snapshot after traffic, as far as serving. */
  async serveTraffic(fields) {
    await this.load({ snapshot: true, traffic: true, ...fields });
    await this.next('serving');
    return this;
  }

  /** Ends the traffic, and returns the hypercall. */
  async save() {
    this.child.stdio[4].write(encode({ type: 'save' }));
    this.hypercall = await this.next('hypercall');
    return this.hypercall;
  }

  start(value, env = {}) {
    const id = ++this.#runs;
    this.child.stdio[4].write(encode({ type: 'run', id }, JSON.stringify({ env, value })));
    return id;
  }

  /** Runs an activation, and returns its frame. */
  async run(value, env) {
    const id = this.start(value, env);
    const frame = await this.next('result', 4);
    assert.equal(frame.id, id);
    return frame;
  }

  /** Runs an activation that must not be a developer error, and returns its result. */
  async call(value, env) {
    const { error, body } = await this.run(value, env);
    assert.equal(error, undefined, `${error}\n${this.stderr}`);
    return JSON.parse(body);
  }

  /** Hangs up, and waits for the launcher's exit and the last of its output. */
  async close() {
    for (const fd of [3, 4]) this.child.stdio[fd].end();
    await this.#until(() => this.#closed);
    return this;
  }
}

/** Serves on the loopback until the test ends, and returns the port. */
async function listen(t, server) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** The text of a function that counts the sockets which an action has open. */
const SOCKETS = `() => fs.readdirSync('/proc/self/fd').filter((fd) => {
  try { return fd > 4 && fs.readlinkSync('/proc/self/fd/' + fd).startsWith('socket'); } catch { return false; } }).length`;

module.exports = { Agent, SOCKETS, listen, writeAction };
