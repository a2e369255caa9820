// What happens around the hypercall: reseeding, hooks, timers, connections, and what makes a snapshot unsafe.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const http = require('node:http');
const net = require('node:net');
const path = require('node:path');
const { describe, it } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const { Agent, SOCKETS, listen, writeAction } = require('./agent.js');

const CLONES = 3;

const SOURCES = `
  const crypto = require('crypto'), vm = require('vm'), uuid = require('uuid');
  const { random } = Math, { randomUUID } = crypto, context = vm.createContext();
  const fromContext = vm.runInNewContext('Math.random');
  const key = crypto.randomFillSync(Buffer.alloc(32));
  const bytePool = new Uint8Array(256); crypto.getRandomValues(bytePool);
  const draw = () => ({
    math: Math.random(),
    savedMath: random(),
    oldContext: vm.runInContext('Math.random()', context),
    savedFromContext: fromContext(),
    newContext: vm.runInNewContext('Math.random()'),
    bytes: crypto.randomBytes(16).toString('hex'),
    integer: crypto.randomInt(2 ** 47),
    webUUID: crypto.webcrypto.randomUUID(),
    savedUUID: randomUUID(),
    webValues: crypto.webcrypto.getRandomValues(new Uint32Array(4)).join(),
    keyPair: crypto.generateKeyPairSync('ed25519').publicKey.export({ format: 'jwk' }).x,
    uuid: uuid.v4(),
    pool: bytePool.join(),
  });
  draw();
  function main() {
    setTimeout(() => process.kill(require('fs').readlinkSync('/proc/self'), 'SIGKILL'), 1);
    return { fresh: draw(), key: key.toString('hex') };
  }
  function beforeSnapshot() { require('fs').writeFileSync(process.env.CLONE_MARK, ''); }`;

/** Starts a launcher that copies itself at the first message after `mark` exists. */
function cloningAgent(t, code) {
  const dir = writeAction(t, { empty: '' });
  const [library, mark] = [path.join(dir, 'clone.so'), path.join(dir, 'mark')];
  execFileSync('tcc', ['-shared', '-o', library, path.join(__dirname, 'clone.c')]);
  // A forked child has none of V8's background threads.
  const flags = ['--single-threaded'];
  const env = { LD_PRELOAD: library, CLONE_MARK: mark, CLONES: String(CLONES) };
  return { mark, start: (extra = []) => new Agent(t, code, { env, flags: [...flags, ...extra], warmed: true }) };
}

async function resultsOfClones(agent, begin) {
  const results = [];
  for (let i = 0; i < CLONES; i++) {
    if (i > 0) await agent.next('next');
    await begin();
    results.push(await agent.call({}));
  }
  return results;
}

const repeated = (results) =>
  Object.keys(results[0].fresh).filter((name) => new Set(results.map(({ fresh }) => fresh[name])).size < CLONES);

/** Writes a script for --require that puts `body` in the place of the addon's reseed(). */
function replaceAddon(t, body) {
  const addon = JSON.stringify(path.join(__dirname, '../addon.node'));
  const dir = writeAction(t, { 'stub.js': `require(${addon}).reseed = () => ${body};` });
  return ['--require', path.join(dir, 'stub.js')];
}

describe('clones', { concurrency: 2 }, () => {
  it('of an action snapshot agree on no random number, and keep a key made at load', async (t) => {
    const agent = cloningAgent(t, SOURCES).start();
    assert.equal((await agent.snapshot({ jit: true })).unsafe, undefined);
    const results = await resultsOfClones(agent, () => agent.send({ type: 'resume' }));
    assert.deepEqual(repeated(results), []);
    assert.equal(new Set(results.map(({ key }) => key)).size, 1);
  });

  it('agree on every one when OpenSSL is not reseeded, which shows that they are true copies', async (t) => {
    const agent = cloningAgent(t, SOURCES).start(replaceAddon(t, 'true'));
    await agent.snapshot();
    const results = await resultsOfClones(agent, () => agent.send({ type: 'resume' }));
    assert.deepEqual(repeated(results), Object.keys(results[0].fresh));
  });

  it('of a snapshot after traffic agree on no random number', async (t) => {
    const agent = await cloningAgent(t, SOURCES.replace('function main() {', '$& if (arguments[0].early) return draw();')).start().serveTraffic();
    for (let i = 0; i < 3; i++) await agent.call({ early: true });
    assert.equal((await agent.save()).unsafe, undefined);
    assert.deepEqual(repeated(await resultsOfClones(agent, () => agent.send({ type: 'resume' }))), []);
  });

  it('of the base snapshot agree on no random number', async (t) => {
    const { mark, start } = cloningAgent(t, SOURCES);
    fs.writeFileSync(mark, '');
    const agent = start();
    await agent.next('ready');
    const results = await resultsOfClones(agent, () => {
      agent.send({ type: 'load', ...agent.action });
      return agent.next('loaded');
    });
    assert.deepEqual(repeated(results), []);
  });

  it('fail, and run nothing, if reseeding does', async (t) => {
    const code = 'globalThis.broken = true; function main() {} function afterRestore() { console.log("ran"); }';
    const agent = await new Agent(t, code, { flags: replaceAddon(t, '!globalThis.broken') }).restore();
    assert.match((await agent.next('failed')).error, /could not be reseeded/);
    assert.equal((await agent.close()).stdout, '');
  });

  it('draw Math.random evenly from 53 bits', async (t) => {
    const code = `function main() { const bins = Array(16).fill(0), low = Array(16).fill(0);
      for (let i = 0; i < 160000; i++) { const r = Math.random(); bins[Math.floor(r * 16)]++; low[(r * 2 ** 53) % 16]++; }
      return [...bins, ...low]; }`;
    const counts = await (await new Agent(t, code).load()).call({});
    assert.equal(counts.length, 32);
    // Ten standard deviations.
    for (const count of counts) assert.ok(Math.abs(count - 10_000) < 1000, `${counts}`);
  });

  it('run the hooks in order, before an activation that came early', async (t) => {
    const agent = new Agent(t, {
      'index.js': `const seen = [], later = (name) => new Promise((done) => setTimeout(() => done(seen.push(name)), 20));
        async function beforeSnapshot() { await later('before'); }
        module.exports = { main: () => seen, afterRestore: () => later('after') };`,
    });
    assert.equal((await agent.snapshot()).afterRestore, true);
    agent.start({});
    agent.send({ type: 'resume' });
    assert.equal((await agent.next('result', 4)).body, '["before","after"]');
  });

  it('fail when a hook does', async (t) => {
    const before = await new Agent(t, 'function main() {} function beforeSnapshot() { throw Error("no"); }').load({ snapshot: true });
    assert.match((await before.next('failed')).error, /beforeSnapshot hook failed: Error: no\n.*index\.js:1/);
    const after = await new Agent(t, 'function main() {} async function afterRestore() { throw Error("no"); }').restore();
    assert.match((await after.next('failed')).error, /afterRestore hook failed: Error: no/);
  });

  it('run no user code for a probe', async (t) => {
    const code = `function main() {} function afterRestore() { console.log("ran"); }
      function beforeSnapshot() {
        process.on("exit", () => console.log("exited"));
        require("async_hooks").createHook({ init(id, type) {
          if (type === "PROMISE" && require("fs").existsSync("probing")) require("fs").writeSync(1, "hooked");
        } }).enable();
      }`;
    const agent = new Agent(t, code);
    await agent.snapshot();
    fs.writeFileSync(path.join(agent.dir, 'probing'), '');
    agent.send({ type: 'resume', probe: true });
    await agent.next('alive');
    assert.equal((await agent.close()).stdout, '');
  });

  it('exercise V8 for a probe with no builtin of the action, and have nothing to learn from it', async (t) => {
    const code = `let used = 0;
      for (const [holder, name] of [[Object, 'entries'], [Math, 'trunc'], [Array.prototype, 'pop']]) {
        holder[name] = new Proxy(holder[name], { apply: (...call) => (used++, Reflect.apply(...call)) });
      }
      let before;
      function afterRestore() { before = used; }
      const main = () => [before];`;
    const counts = [];
    for (const probes of [0, 1]) {
      const agent = new Agent(t, code);
      await agent.snapshot({ jit: true, learn: true });
      for (let probe = 0; probe < probes; probe++) {
        agent.send({ type: 'resume', probe: true });
        await agent.next('alive');
      }
      agent.send({ type: 'resume' });
      counts.push([await agent.call({}), agent.learned]);
    }
    assert.deepEqual(counts[1], counts[0]);
  });

  it('serve after a probe, and fire no timer before they do', async (t) => {
    const code = `let lastTick; const timer = setInterval(() => (lastTick = Date.now()), 1);
      function afterRestore() { clearInterval(timer); }
      const main = () => ({ lastTick, variable: process.env.__FIREWORKS_REHEARSAL });`;
    const agent = new Agent(t, code);
    await agent.snapshot();
    const stopped = Date.now();
    await sleep(20);
    agent.send({ type: 'resume', probe: true });
    await agent.next('alive');
    agent.send({ type: 'resume' });
    const { lastTick, variable } = await agent.call({});
    assert.ok(lastTick <= stopped, `${lastTick - stopped} ms late`);
    assert.equal(variable, undefined);
  });

  it('fire an overdue interval once', async (t) => {
    const code = `let ticks = 0; setInterval(() => ticks++, 5); function afterRestore() { ticks = 0; }
      const main = () => [ticks];`;
    const agent = new Agent(t, code);
    await agent.snapshot();
    agent.start({});
    await new Promise((resolve) => setTimeout(resolve, 200));
    agent.send({ type: 'resume' });
    assert.match((await agent.next('result', 4)).body, /^\[[01]\]$/);
  });

  it('keep performance.timeOrigin in step when the wall clock moves on', async (t) => {
    const dir = writeAction(t, { 'clock.js': 'const { now } = Date; Date.now = () => now() + (globalThis.skip ?? 0);' });
    const code = `const origin = performance.timeOrigin; function afterRestore() { globalThis.skip = 3600e3; }
      const main = () => [Math.round((performance.timeOrigin - origin) / 60e3)];`;
    const agent = await new Agent(t, code, { flags: ['--require', path.join(dir, 'clock.js')] }).restore();
    assert.deepEqual(await agent.call({}), [60]);
  });

  it('hold a connection that loading only began, for the agent to see', async (t) => {
    const port = await listen(t, net.createServer());
    const code = `const socket = new (require('net').Socket)(); let atSnapshot;
      require('child_process').exec('sleep 0.2', () => fs.stat('.', () => socket.connect(${port}, '127.0.0.1')));
      function afterRestore() { atSnapshot = socket.readyState; } const main = () => [atSnapshot];`;
    const agent = await new Agent(t, code).restore();
    assert.deepEqual(await agent.call({}), ['open']);
  });

  it('hold no idle HTTP connection, and can make new ones', async (t) => {
    const port = await listen(t, http.createServer((_, response) => setTimeout(() => response.end('hello'), 50)));
    const code = `const http = require('http'), url = 'http://127.0.0.1:${port}', sockets = ${SOCKETS};
      http.globalAgent.keepAlive = true;
      const get = () => new Promise((done) => http.get(url, (response) => response.on('data', (data) => done(String(data)))));
      const both = () => Promise.all([get(), fetch(url).then((response) => response.text())]);
      let early, atSnapshot; both().then((texts) => (early = texts));
      function afterRestore() { atSnapshot = [early, sockets()]; }
      const main = async () => [atSnapshot, await both(), sockets()];`;
    const agent = await new Agent(t, code, { warmed: true }).restore();
    assert.deepEqual(await agent.call({}), [[['hello', 'hello'], 0], ['hello', 'hello'], 2]);
  });

  const unsafe = {
    'a live worker': ['new (require("worker_threads").Worker)("setInterval(() => {}, 1000)", { eval: true });', /worker thread/],
    'random bytes that may or may not be a pool': ['globalThis.b = require("crypto").randomFillSync(Buffer.alloc(512));', /index\.js:1 keeps 512/],
  };
  for (const [name, [code, reason]] of Object.entries(unsafe)) {
    it(`are unsafe with ${name}`, async (t) => {
      assert.match((await new Agent(t, `${code} function main() {}`).snapshot()).unsafe, reason);
    });
  }

  it('are safe once the worker has ended and the bytes are dropped', async (t) => {
    const code = `const ended = require('events').once(new (require('worker_threads').Worker)('', { eval: true }), 'exit');
      require('crypto').randomFillSync(Buffer.alloc(512)); const beforeSnapshot = () => ended; function main() {}`;
    assert.equal((await new Agent(t, code).snapshot()).unsafe, undefined);
  });
});
