// A snapshot of a process that has served real activations.
'use strict';

const assert = require('node:assert/strict');
const http = require('node:http');
const { describe, it } = require('node:test');
const { Agent, SOCKETS, listen } = require('./agent.js');

/** Serves `calls` activations, and saves. */
async function saved(t, code, calls = 1, fields = {}) {
  const agent = await new Agent(t, code).serveTraffic(fields);
  for (let i = 0; i < calls; i++) await agent.call({});
  await agent.save();
  agent.send({ type: 'resume' });
  return agent;
}

describe('a snapshot after traffic', { concurrency: 2 }, () => {
  it('keeps what calls left, but not their variables, and runs the hooks only around the hypercall', async (t) => {
    const code = `const seen = [], ids = () => Object.keys(process.env).filter((name) => name.startsWith('__OW_')).join();
      const main = () => (seen.push(process.env.__OW_ACTIVATION_ID), seen);
      const beforeSnapshot = () => seen.push('before ' + ids()), afterRestore = () => seen.push('after ' + ids());`;
    const agent = await new Agent(t, code).serveTraffic({ jit: true, env: { __OW_NAMESPACE: 'guest' } });
    assert.deepEqual(await agent.call({}, { __OW_ACTIVATION_ID: 'a', __OW_TRANSACTION_ID: 't', __OW_DEADLINE: '1' }), ['a']);
    assert.equal((await agent.save()).unsafe, undefined);
    assert.equal(agent.entered, undefined);
    agent.start({}, { __OW_ACTIVATION_ID: 'b' });
    agent.send({ type: 'resume' });
    assert.deepEqual(JSON.parse((await agent.next('result', 4)).body), ['a', 'before __OW_NAMESPACE', 'after __OW_NAMESPACE', 'b']);
    assert.equal((await agent.close()).entered, true);
  });

  it('waits for work that an activation left, so that no clone repeats it', async (t) => {
    const code = `const done = []; let atSnapshot;
      function main() {
        require('timers/promises').setTimeout(150).then(() => {
          done.push('timer');
          require('crypto').pbkdf2('a', 'b', 300000, 32, 'sha256', () => done.push('hash'));
        });
        return atSnapshot;
      }
      const afterRestore = () => (atSnapshot = [...done]);`;
    const agent = await saved(t, code);
    assert.equal(agent.hypercall.unsafe, undefined);
    assert.deepEqual(await agent.call({}), ['timer', 'hash']);
  });

  it('is unsafe with a timer that an activation left for much later', async (t) => {
    const { hypercall } = await saved(t, 'const later = setTimeout; function main() { later(() => {}, 3600e3); }');
    assert.match(hypercall.unsafe, /^a timer of 3600000 ms that an activation began is still pending.*unref/);
    const debounced = await saved(t, 'const flush = setTimeout(() => {}, 3600e3); function main() { flush.refresh(); }');
    assert.match(debounced.hypercall.unsafe, /^a timer of 3600000 ms/);
  });

  it("is safe with loading's timers, intervals, unreferenced timers and those that the hook clears", async (t) => {
    const code = `(function poll() { setTimeout(poll, 5); })(); setTimeout(() => {}, 3600e3); let timer;
      function main() { setInterval(() => {}, 5); setTimeout(() => {}, 3600e3).unref(); timer = setTimeout(() => {}, 3600e3); }
      const beforeSnapshot = () => clearTimeout(timer);`;
    assert.equal((await saved(t, code)).hypercall.unsafe, undefined);
  });

  it("holds no idle connection of fetch's or of any agent", async (t) => {
    const port = await listen(t, http.createServer((_, response) => response.end('hello')));
    const code = `const http = require('http'), url = 'http://127.0.0.1:${port}', sockets = ${SOCKETS};
      const agent = new http.Agent({ keepAlive: true });
      const get = () => new Promise((done) => http.get(url, { agent }, (response) => response.on('data', (data) => done(String(data)))));
      const main = async () => [sockets(), await get(), await (await fetch(url)).text()];`;
    assert.deepEqual(await (await saved(t, code, 3)).call({}), [0, 'hello', 'hello']);
  });

  it('is unsafe once an unknown package has drawn, however much earlier activations drew', async (t) => {
    const code = {
      'index.js': `let calls = 0;
        exports.main = () => { if (++calls === 4) require('tickets'); for (let i = 0; i < 20000; i++) Math.random(); };`,
      'node_modules/tickets/index.js': 'exports.seed = Math.random();',
    };
    assert.match((await saved(t, code, 4)).hypercall.unsafe, /by tickets \(tickets\/index.js:1\)/);
    const { stderr } = await (await saved(t, code, 3)).close();
    assert.match(stderr, /index.js:2, any line that drew after the first 100 draws of an activation\n$/);
  });

  it('repairs what is still in use, and keeps nothing else alive', async (t) => {
    const code = {
      'index.js': `const draw = require('bson'); let kept, copy, dropped;
        exports.main = () => {
          if (kept) return gc(), [kept.join() === copy, dropped.deref() === undefined];
          [kept, dropped] = [draw(), new WeakRef(draw())];
          copy = kept.join();
        };`,
      'node_modules/bson/index.js': 'module.exports = () => require("crypto").randomBytes(5);',
    };
    const agent = await new Agent(t, code).serveTraffic();
    await agent.call({});
    assert.deepEqual(await agent.call({}), [true, true]);
    await agent.save();
    agent.send({ type: 'resume' });
    assert.deepEqual(await agent.call({}), [false, true]);
  });
});
