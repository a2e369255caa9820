// The forms that an action can take, and the results and error texts that OpenWhisk's own runtime gives.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { describe, it } = require('node:test');
const MagicString = require('magic-string');
const { Agent } = require('./agent.js');

const ECHO = '(p) => ({ got: p.x })';
const MODULE = '{"type": "module"}';

describe('an action loads as', { concurrency: 2 }, () => {
  const forms = {
    'a bare function in sloppy mode': ['function main(p) { got = p.x; with ({}) return { got }; }'],
    'a constant that shadows module': [`const module = 1, exports = 2, fs = 3; const main = ${ECHO}`],
    'a file that relies on the fs and path of stock': ['function main(p) { return { got: fs.existsSync(path.sep) && p.x }; }'],
    'exports.main': [`exports.main = ${ECHO}`],
    'a replaced module.exports': [`module.exports = { main: ${ECHO} }`],
    'a global that a bundle sets': [`(() => { global.main = ${ECHO}; })()`],
    'a method of a top-level object': ['const api = { key: "x", run(p) { return { got: p[this.key] }; } };', 'api.run'],
    'an export named by a reserved word': [`exports.delete = ${ECHO}`, 'delete'],
    'a file that returns early': [`exports.main = ${ECHO};\nreturn;`],
    'a file as editors save it': [`\uFEFF#!/usr/bin/env node\r\nconst größe = ${ECHO};\r\n// the end`, 'größe'],
    'a script that imports': ['async function main(p) { return { got: (await import("uuid")).v4 && p.x }; }'],
    'a single ES module': [`\uFEFFimport { validate } from 'uuid';\nawait validate('');\nexport const main = ${ECHO}`],
    'an archive': [{ 'index.js': `exports.main = ${ECHO}` }],
    'an archive with only index.cjs': [{ 'index.cjs': `exports.main = ${ECHO}` }],
    'an archive with only index.mjs': [{ 'index.mjs': `export const main = ${ECHO}` }],
    "package.json's main": [{ 'package.json': '{"main": "lib/é.js"}', 'lib/é.js': `\uFEFF#!/bin/sh\nexports.main = ${ECHO}` }],
    'file.obj.fn': [{ 'other.js': `exports.obj = { fn: ${ECHO} }` }, 'other.obj.fn'],
    'an archive of ES modules': [
      { 'package.json': MODULE, 'index.js': 'export { echo as main } from "./lib.js"', 'lib.js': `await 0; export const echo = ${ECHO}` },
    ],
    'a default export in an .mjs file': [{ 'app.mjs': `export default ${ECHO}` }, 'app.default'],
  };
  for (const [name, [code, main = 'main']] of Object.entries(forms)) {
    it(name, async (t) => {
      const cold = await new Agent(t, code).load({ main });
      assert.deepEqual(await cold.call({ x: 1 }), { got: 1 });
      const clone = await new Agent(t, code).restore({ main, jit: true });
      assert.deepEqual(await clone.call({ x: 2 }), { got: 2 });
      assert.equal((await clone.close()).stderr, '');
    });
  }
});

describe('loading fails with', { concurrency: 2 }, () => {
  const failures = {
    'a syntax error': ['\nfunction main( {\n  return 1', /index\.js:3\n[^]*SyntaxError/],
    'an unfinished last statement': ['function main() {}\nif (main)', /index\.js:2\n[^]*SyntaxError: Unexpected end of input/],
    'a syntax error in an ES module': [{ 'index.mjs': 'import "./b.mjs"', 'b.mjs': '\n\nlet let' }, /b\.mjs:3\nSyntaxError/],
    'a missing package': [{ 'index.js': 'require("./a")', 'a.js': '\nrequire("absent")' }, /^.*Cannot find module 'absent' \(.*\/a\.js, line 2\)\n/],
    'a missing package in one file': ['\n\nrequire("absent")', /^.*Cannot find module 'absent' \(.*\/index\.js, line 3\)\n/],
    'a missing import': [{ 'index.mjs': 'import "fs";\nimport {\n} from "@a/b/c"' }, /^.*'@a\/b'.* \(.*\/index\.mjs, line 3\)\n/],
    'an import of a missing file': ['import "fs";\nimport "./a.js"', /^.*a\.js'.* \(.*\/index\.js, line 2\)\n/],
    'an entry file too far down': [{ 'README': '', 'app/index.js': '' }, /at the root\. It has app\/index\.js: zip that folder's contents\.$/],
    'a Python action': [{ 'package.json': '{}', '__main__.py': '' }, /has no index\.js.* It has __main__\.py: give it a Python kind\.$/],
    'a throw': ['\n\nJSON.parse("{")', /SyntaxError[^]*index\.js:3:/],
    'no entry point': ['function other() {}', /: Action entrypoint 'main' is not a function\.$/],
    'an archive that is no action': [{ hello: '' }, /: Zipped actions must contain either package\.json or index\.js at the root\.$/],
  };
  for (const [name, [code, expected]] of Object.entries(failures)) {
    it(name, async (t) => {
      const agent = new Agent(t, code);
      const { error } = await agent.request('load', { snapshot: true, jit: true }, 'failed');
      assert.match(error, /^Initialization has failed due to: /);
      assert.match(error, expected);
      assert.match((await agent.close()).stderr, /Error during initialization/);
    });
  }
});

describe('an activation', { concurrency: 2 }, () => {
  it('ends as it does on stock', async (t) => {
    const agent = await new Agent(t, 'function main(p) { return eval(p.code); }').load();
    const outcomes = [
      ['undefined', '{}'],
      ['[1, "☃"]', '[1,"☃"]'],
      ['({ error: "sorry" })', '{"error":"sorry"}'],
      ['new Promise((resolve) => setTimeout(resolve, 1, { done: true }))', '{"done":true}'],
      ['Promise.reject()', '{"error":{}}'],
      ['Promise.reject("text")', '{"error":"text"}'],
      ['const o = { n: null }; o.o = o; Promise.reject(o)', '{"error":{"n":null,"o":"[Circular]"}}'],
      ['throw "nooooo"', '', 'An error has occurred: nooooo'],
      ['throw new TypeError("bad")', '', 'An error has occurred: TypeError: bad'],
      ['throw Object.create(null)', '', 'An error has occurred: [object Object]'],
      ['"text"', '', 'The action did not return a dictionary.'],
      ['({ n: 1n })', '', 'An error has occurred: TypeError: Do not know how to serialize a BigInt'],
    ];
    for (const [code, body, error] of outcomes) {
      const frame = await agent.run({ code });
      assert.deepEqual([frame.body, frame.error], [body, error], code);
    }
    const { error } = await agent.call({ code: 'Promise.reject(Object.assign(new RangeError("far"), { code: "E1" }))' });
    assert.deepEqual({ ...error, stack: typeof error.stack }, { name: 'RangeError', message: 'far', code: 'E1', stack: 'string' });
  });

  it('gets arrays, Unicode, a megabyte, or nothing', async (t) => {
    const agent = await new Agent(t, 'function main(p) { return p; }').load();
    for (const value of [['a', 1], { '☃': '❄'.repeat(400_000) }]) assert.deepEqual(await agent.call(value), value);
    assert.deepEqual(await agent.call(null), {});
  });

  it('sees the variables of the load and of the run, gc, and its folder', async (t) => {
    const code = 'const early = process.env.EARLY; const main = () => [early, process.env.__OW_DEADLINE, typeof gc, process.cwd()];';
    const agent = await new Agent(t, code).load({ env: { EARLY: '☃' } });
    assert.deepEqual(await agent.call({}, { __OW_DEADLINE: '1' }), ['☃', '1', 'function', agent.dir]);
    assert.equal((await agent.call({}, { __OW_DEADLINE: '2' }))[1], '2');
  });

  it('reports when main was entered, on the monotonic clock', async (t) => {
    const agent = await new Agent(t, 'const main = () => [String(process.hrtime.bigint())];').load();
    const before = process.hrtime.bigint();
    const { ns, body } = await agent.run({});
    assert.ok(before <= ns && ns <= BigInt(JSON.parse(body)[0]));
  });

  it('has written all its logs by the time of its result', async (t) => {
    const code = 'function main() { console.log("x".repeat(2e6)); return [process.stdout.writableLength]; }';
    const agent = await new Agent(t, code).load();
    assert.deepEqual(await agent.call({}), [0]);
    assert.equal((await agent.close()).stdout.length, 2e6 + 1);
  });

  it('keeps its logs its own among concurrent ones', async (t) => {
    const code = `let release; const both = new Promise((resolve) => (release = resolve)); let count = 0;
      async function main({ name }) { console.log(name); if (++count === 2) release(); await both; console.error(name + "!"); }`;
    const agent = await new Agent(t, code).restore({ concurrency: 2 });
    const ids = ['a', '☃'].map((name) => agent.start({ name }));
    await agent.next('result', 4);
    await agent.next('result', 4);
    const logsOf = (id) => agent.logs.filter((log) => log.id === id).map(({ stream, body }) => `${stream} ${body}`);
    assert.deepEqual(ids.map(logsOf), [['stdout a\n', 'stderr a!\n'], ['stdout ☃\n', 'stderr ☃!\n']]);
  });

  it('can use addons, workers, and child processes that inherit neither socket', async (t) => {
    const agent = new Agent(t, {
      'addon.node': fs.readFileSync(path.join(__dirname, '../addon.node')),
      'child.js': 'process.send("forked")',
      'index.js': `const { once } = require('events'), cp = require('child_process'), threads = require('worker_threads');
        const addon = threads.isMainThread && require('./addon.node');
        threads.parentPort?.postMessage('threaded');
        exports.main = async () => [
          addon.reseed(),
          ...(await once(new threads.Worker(__filename), 'message')),
          (await once(cp.fork('child.js'), 'message'))[0],
          cp.execSync('test -e /proc/$$/fd/3 -o -e /proc/$$/fd/4 || echo closed').toString(),
        ];`,
    });
    await agent.restore({ jit: true });
    assert.deepEqual(await agent.call({}), [true, 'threaded', 'forked', 'closed\n']);
  });

  for (const extension of ['js', 'mjs']) {
    it(`sees its own lines, function texts and files when rewritten (.${extension})`, async (t) => {
      const [imports, exported] = extension === 'js'
        ? ['const fs = require("fs");', 'exports.main = main;']
        : ['import fs from "fs";', 'export { main };'];
      const code = `${imports} const own = fs.readFileSync('index.${extension}', 'utf8');
        const pairs = (n) => [n].map((a) => (b) => ({ a, b }));
        function fail(n) { 'use strict'
          for (const x of [n]) throw new Error(x);
        }
        function main() { try { fail(1); } catch (error) { return [error.stack, String(pairs), own]; } }
        ${exported}`;
      const agent = await new Agent(t, { [`index.${extension}`]: code }).restore({ jit: true });
      const [stack, text, own] = await agent.call({});
      assert.equal(agent.hypercall.candidates, 2);
      assert.match(stack, new RegExp(`at fail .*/action/index\\.${extension}:4:`));
      assert.equal(text, '(n) => [n].map((a) => (b) => ({ a, b }))');
      assert.equal(own, code);
    });
  }

  for (const [shape, newline, candidates] of [['minified', ' ', 0], ['line by line', '\n', 1]]) {
    it(`has the source-mapped stack of plain Node.js when it is built ${shape}`, async (t) => {
      const written = `function sum(values) {
          let total = 0;
          for (const value of values) total += value;
          return total;
        }
        function fail() {
          throw new Error('failed');
        }
        function bystander() { console.log('never called, and long enough for a moved column to land in it'); }
        exports.main = () => { sum([1, 2]); try { fail(); } catch (error) { return [error.stack.split('\\n')[1]]; } };`;
      const built = new MagicString(written).replaceAll('\n', newline);
      const files = {
        'index.js': 'process.setSourceMapsEnabled(true); module.exports = require("./built.js");',
        'built.js': `${built}\n//# sourceMappingURL=${built.generateMap({ source: 'written.js', hires: true }).toUrl()}`,
      };
      const agent = await new Agent(t, files).restore({ jit: true });
      assert.match((await agent.call({}))[0], /at fail .*written\.js:7:17\)$/);
      assert.equal(agent.hypercall.candidates ?? 0, candidates);
    });
  }
});
