// What the hypercall says of the functions and modules that the snapshot has, and lacks.
'use strict';

const assert = require('node:assert/strict');
const { it } = require('node:test');
const { Agent } = require('./agent.js');

const FILES = {
  'index.js': `function total(n) { let sum = 0; for (let i = 0; i < n; i++) sum += i; return sum; }
    function shout(n) { for (let i = 0; i < n; i++) console.log(i); }
    exports.main = () => { require('./quiet.js'); require('./noisy.js'); shout(0); return { total: total(1) }; };`,
  'quiet.js': 'exports.one = 1;',
  'noisy.js': 'console.log("loaded");',
};

it('says why code is not compiled, and what is preloaded', async (t) => {
  const teacher = await new Agent(t, FILES).restore({ jit: true, learn: true });
  await teacher.call({});
  const { notes } = await new Agent(t, FILES).snapshot({ jit: true, learn: true, learned: teacher.learned });
  const named = (name) => notes.notCompiled.find((one) => one.name === name);
  assert.equal(named('total').reason, 'no call has spent enough time in it yet');
  assert.deepEqual([named('shout').file, named('shout').line], ['index.js', 2]);
  assert.deepEqual([notes.preloaded, notes.notPreloaded.map(({ name }) => name)], [['quiet.js'], ['noisy.js']]);
});
