// Source that is not UTF-8 either runs exactly, or is refused with its file and line.
'use strict';

const assert = require('node:assert/strict');
const { describe, it } = require('node:test');
const { Agent } = require('./agent.js');

const latin = (text) => Buffer.from(text, 'latin1');
const WORD = latin('// é\nmodule.exports = "café";');
const MODULE = latin('// é\nexport default `café`;');

/** Starts a launcher on files of which the agent has named those that are buffers. */
function start(t, files, fields = {}) {
  const agent = new Agent(t, files);
  Object.assign(agent.action, { notUTF8: Object.keys(files).filter((name) => Buffer.isBuffer(files[name])) }, fields);
  return agent;
}

const SINGLE = { file: 'index.js' };
const FROM_WSK = { ...SINGLE, lossy: true };

describe('source is refused if it is', { concurrency: 2 }, () => {
  const cases = {
    'one file in Windows-1252': [{ 'index.js': WORD }, /not UTF-8 \(.*index\.js, line 2\)/, SINGLE],
    'not UTF-8 in a name': [{ 'index.js': latin('\n\nconst größe = 1;') }, /not UTF-8 \(.*index\.js, line 3\)/],
    'not UTF-8 in a pattern': [{ 'index.js': latin('\nx = /[ä]/;') }, /not UTF-8 \(.*index\.js, line 2\)/],
    'not UTF-8 in what looks like a comment': [{ 'index.js': latin('x = `\n// é`;') }, /not UTF-8 \(.*index\.js, line 2\)/],
    'required': [{ 'index.js': 'require("./a")', 'a.js': WORD }, /not UTF-8 \(.*a\.js, line 2\)/],
    'required as JSON': [{ 'index.js': 'require("./a.json")', 'a.json': latin('\n["é"]') }, /not UTF-8 \(.*a\.json, line 2\)/],
    'imported': [{ 'index.mjs': 'import "./a.mjs"', 'a.mjs': 'export * from "./b.mjs"', 'b.mjs': MODULE }, /not UTF-8 \(.*b\.mjs, line 2\)/],
    'imported as CommonJS': [{ 'index.mjs': 'import "./a.cjs"', 'a.cjs': WORD }, /not UTF-8 \(.*a\.cjs, line 2\)/],
    'imported in main': [{ 'index.js': 'exports.main = () => import("./a.mjs")', 'a.mjs': MODULE }, /not UTF-8 \(.*a\.mjs, line 2\)/],
    'UTF-16 without a mark': [{ 'index.js': Buffer.from('x = 1', 'utf16le') }, /is UTF-16 .*index\.js/],
    'damaged by wsk': [{ 'index.js': WORD.toString() }, /wsk dropped letters from it \(.*index\.js, line 2\)/, FROM_WSK],
  };
  for (const [name, [files, expected, fields]] of Object.entries(cases)) {
    it(name, async (t) => {
      for (const type of ['load', 'annotate']) assert.match((await start(t, files, fields).request(type, {}, 'failed')).error, expected);
    });
  }

  it('required in main, under a name that is computed', async (t) => {
    const agent = start(t, { 'index.js': 'exports.main = ({ name }) => [require(`./${name}`)]', 'a.js': WORD, 'b.js': 'module.exports = "é"' });
    await agent.restore({ jit: true });
    assert.deepEqual(await agent.call({ name: 'b' }), ['é']);
    assert.match((await agent.run({ name: 'a' })).error, /not UTF-8 \(.*a\.js, line 2\)/);
  });
});

describe('an action runs with', { concurrency: 2 }, () => {
  const cases = {
    'Latin-1 in comments': [{ 'index.js': latin('/* é */ exports.main = () => [require("./a")] // ü'), 'a.js': latin('//é\nmodule.exports = 1') }, [1]],
    'comments that wsk has damaged': [{ 'index.js': '// caf\uFFFD\nconst main = () => [1];' }, [1], FROM_WSK],
    'a U+FFFD that is meant': [{ 'index.js': Buffer.concat([latin('// é\n'), Buffer.from('exports.main = () => ["\uFFFD"]')]) }, ['\uFFFD']],
    'a file that it decodes itself': [{ 'index.js': 'exports.main = () => JSON.parse(require("fs").readFileSync("a.json", "latin1"))', 'a.json': latin('["é"]') }, ['é']],
    'a script that it never runs': [{ 'index.js': 'exports.main = () => [1]', 'web/a.js': WORD }, [1], {}, /not UTF-8 \(.*web\/a\.js, line 2\)/],
    'a U+FFFD of unknown origin': [{ 'index.js': 'const main = () => ["\uFFFD"];' }, ['\uFFFD'], SINGLE, /holds U\+FFFD.*index\.js, line 1/],
  };
  for (const [name, [files, result, fields, warning = /^$/]] of Object.entries(cases)) {
    it(name, async (t) => {
      const agent = await start(t, files, fields).restore({ jit: true });
      assert.deepEqual(await agent.call({}), result);
      assert.match((await agent.close()).stderr, warning);
    });
  }
});
