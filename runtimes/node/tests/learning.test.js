// What activations load is learned, and the next snapshot has it ready. No answer and no side effect may show that.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const net = require('node:net');
const { describe, it } = require('node:test');
const { Agent, listen } = require('./agent.js');

/** Runs one activation in a clone that has the names, and gives all that anyone could see of it. */
async function clone(t, code, learned, value, options) {
  const agent = new Agent(t, code, options);
  const { unsafe } = await agent.snapshot({ jit: true, learn: true, learned, env: { FIREWORKS_EXPLAIN: '1' } });
  const files = fs.readdirSync(agent.dir);
  agent.send({ type: 'resume' });
  const answer = await agent.call(value);
  const { stdout, stderr } = await agent.close();
  const refused = [...stderr.matchAll(/^fireworks: .*\/(.*) is only compiled ahead/gm)].map(([, file]) => file);
  return { seen: { unsafe, files, answer, stdout, stderr: stderr.replace(/^.* is only compiled ahead.*\n/gm, '') }, refused, names: agent.learned };
}

/** Learns from the first value, and checks that each value is answered as it is with nothing learned. */
async function compare(t, code, ...values) {
  const results = [];
  let learned;
  for (const value of values) {
    const plain = await clone(t, code, [], value);
    learned ??= plain.names;
    results.push(await clone(t, code, learned, value));
    assert.deepEqual(results.at(-1).seen, plain.seen);
  }
  return results;
}

/** An action that runs `before`, and then requires each module and answers with what it exports. */
const requiring = (modules, before = '', top = '') => ({
  ...Object.fromEntries(Object.entries(modules).map(([name, source]) => [`${name}.js`, source])),
  'index.js': `const fs = require('fs'); ${top}
    exports.main = async (params) => {
      ${before};
      const answer = {};
      for (const name of params.only ?? ${JSON.stringify(Object.keys(modules))}) {
        try { answer[name] = JSON.stringify(require('./' + name)); } catch (error) { answer[name] = error.message; }
      }
      await new Promise((done) => setTimeout(done, 5));
      const cached = Object.keys(require.cache).filter((file) => file.startsWith(__dirname)).map((file) => file.slice(__dirname.length));
      return { answer, cached, children: module.children.length, marks: [globalThis.mark, fs.existsSync('state.js') && require('./state').map?.size, [].mark, fs.mark, process.env.MARK] };
    };`,
});

describe('a learned module', { concurrency: 2 }, () => {
  it('is loaded in the snapshot, and shows only once it is required', async (t) => {
    // Making a stack and not reading it is the one trace that a module can keep of when it was loaded.
    const code = {
      'index.js': `Error.stackTraceLimit = 50; exports.main = ({ skip }) => {
        const before = Object.keys(require.cache).some((file) => file.includes('/early/'));
        if (skip) return [before];
        const early = require('early');
        return [before, early === require('early'), require.cache[require.resolve('early')].parent === module, early.part, /shelf/.test(early.error.stack)];
      };`,
      'node_modules/early/index.js': `class Own extends require('events') {}
        module.exports = { part: require('./part.json'), own: new Own(), bytes: Buffer.from('a').toString('hex'), error: new Error() };`,
      'node_modules/early/part.json': '7',
    };
    const { seen, names } = await clone(t, code, [], {});
    assert.deepEqual(seen.answer, [false, true, true, 7, false]);
    assert.deepEqual((await clone(t, code, names, {})).seen.answer, [false, true, true, 7, true]);
    assert.deepEqual((await clone(t, code, names, { skip: true })).seen.answer, [false]);
  });

  it('that does more than make its exports is only compiled, and its imports are judged one by one', async (t) => {
    const acting = {
      prints: 'require("./quiet"); console.log("loaded")',
      writes: 'try { require("fs").writeFileSync("written", "") } catch {}',
      listens: 'require("net").createServer().listen(0, "127.0.0.1").unref()',
      clock: 'exports.late = Date.now() > 0',
      date: 'exports.late = new Date() > 0',
      draws: 'exports.small = Math.random() < 1',
      bytes: 'require("crypto").randomBytes(4)',
      timer: 'setTimeout(() => console.log("fired"))',
      awaits: '(async () => { await null; exports.done = true; })()',
      global: 'mark = 1',
      builtin: 'Object.defineProperty(Array.prototype, "mark", { value: 1 })',
      patches: 'require("fs").mark = 1',
      variable: 'process.env.MARK = 1',
      handler: 'process.on("exit", () => {})',
      plugin: 'require("./quiet").plugin = 1',
      hidden: 'try { Map.prototype.set.call(require("./state").map, 1, 1) } catch {}',
      caller: 'exports.byMain = new Error().stack.length > 0',
      parent: 'exports.parent = module.parent.children.length',
      bundle: 'var nativeNow = Date.now, stamp = nativeNow(); exports.late = Date.now() > 0',
      depth: 'Error.stackTraceLimit = 10',
      generator: 'Object.getPrototypeOf(function* () {}).prototype.mark = 1',
      intl: 'Intl.NumberFormat.prototype.mark = 1',
      formats: 'exports.text = require("util").format("state:", require("./state"))',
      library: 'if (module.parent !== require.main) process.env.MARK = 2',
      optional: 'try { require("absent") } catch (error) { exports.callers = error.requireStack.length }',
      throws: 'throw new Error("broken")',
    };
    const code = { ...requiring({ quiet: 'exports.quiet = true', ...acting }, '', 'require("./state")'), 'state.js': 'exports.map = new Map();' };
    const [all] = await compare(t, code, {}, { only: ['quiet'] });
    assert.deepEqual(all.refused, Object.keys(acting).map((name) => `${name}.js`));
    assert.equal(all.seen.stdout, 'loaded\nfired\n');
  });

  it("may hold lodash's look at the clock or miss an optional package, and warns of a circular require in the activation", async (t) => {
    const modules = {
      stamps: 'async function f() { await f(); } var nativeNow = Date.now, stamp = nativeNow();',
      optional: 'try { require("absent") } catch (error) { exports.code = error.code }',
      hen: 'require("./egg")',
      egg: 'require("./hen").laid',
    };
    const code = requiring(modules, 'process.removeAllListeners("warning").on("warning", ({ message }) => console.log(message))');
    const [{ seen, refused }] = await compare(t, code, {});
    assert.deepEqual(refused, []);
    assert.match(seen.stdout, /'laid'.*circular/);
  });

  it("follows a link that leaves the action, a hook for .cjs and a patch of Node.js's own module, and can evaluate import()", async (t) => {
    const code = {
      'index.js': `const fs = require('fs'); fs.writeFileSync('../outside', 'old'); fs.symlinkSync('../outside', 'link');
        exports.main = async ({ change, source }) => {
          if (change) { fs.writeFileSync('../outside', 'new'); require('os').type = () => 'patched'; }
          const answer = [require('./linked'), await require('./runner')(source), (await import('modern/index.mjs')).patched];
          if (change) require.extensions['.cjs'] = (module) => (module.exports = 'hooked');
          return [...answer, require('./old.cjs')];
        };`,
      'linked.js': "module.exports = require('fs').readFileSync(__dirname + '/link', 'utf8');",
      'runner.js': 'module.exports = (source) => (async () => {}).constructor(source)();',
      'old.cjs': 'module.exports = 1;',
      'node_modules/modern/index.mjs': 'import { type } from "os"; export const patched = type() === "patched";',
    };
    const source = 'return (await import("node:path")).sep';
    const { names } = await clone(t, code, [], { source });
    assert.deepEqual((await clone(t, code, names, { source, change: true })).seen.answer, ['new', '/', true, 'hooked']);
  });

  it('sees what main has just set, also where the activation that it was learned from set nothing', async (t) => {
    const modules = {
      variable: 'exports.value = process.env.MODE',
      folder: 'exports.value = require("path").basename(process.cwd())',
      exported: 'exports.value = require("./state").settings.mode',
      global: 'exports.value = settings.mode',
      builtin: 'exports.value = JSON.rawMode',
      sibling: 'exports.value = require("./first").mode',
    };
    const change = `const first = require('./first');
      if (params.mode) { process.chdir('/'); process.env.MODE = require('./state').settings.mode = settings.mode = JSON.rawMode = first.mode = params.mode; }`;
    const code = { ...requiring(modules, change, 'require("./state"); globalThis.settings = {};'), 'state.js': 'exports.settings = {};', 'first.js': '' };
    const [same, changed] = await compare(t, code, {}, { mode: 'loud' });
    assert.deepEqual([same.refused, same.names.filter((name) => name.includes('reads'))], [[], []]);
    assert.equal(changed.seen.answer.answer.variable, '{"value":"loud"}');
    assert.deepEqual(changed.names.filter((name) => name.includes('reads')), Object.keys(modules).map((name) => `["reads","./${name}.js"]`));
  });

  it('sees a new global, a file that main has written, and a hook on the loader', async (t) => {
    const modules = { data: 'exports.value = [typeof added, require("fs").readFileSync(__dirname + "/data.txt", "utf8"), require("./part")]' };
    const change = `if (params.global) globalThis.added = 1;
      if (params.file) { fs.writeFileSync('data.txt', 'new'); fs.writeFileSync('part.js', 'module.exports = 2'); }
      if (params.hook) { const { prototype } = module.constructor, real = prototype.require;
        prototype.require = function (id) { return id === './part' ? 'mock' : real.call(this, id); }; }`;
    const code = { ...requiring(modules, change), 'data.txt': 'old', 'part.js': 'module.exports = 1' };
    const { names } = await clone(t, code, [], {});
    for (const [value, expected] of [[{ global: 1 }, ['number', 'old', 1]], [{ file: 1 }, ['undefined', 'new', 2]], [{ hook: 1 }, ['undefined', 'old', 'mock']]]) {
      const { seen, refused } = await clone(t, code, names, value);
      assert.deepEqual([JSON.parse(seen.answer.answer.data).value, refused], [expected, []]);
    }
  });

  it('that is imported is linked, and runs only when it is imported', async (t) => {
    const code = {
      'index.js': `exports.main = async ({ mode }) => {
        const cached = Object.keys(require.cache).some((file) => file.includes('/modern/'));
        process.env.MODE = mode;
        if (mode === 'both') require('modern/old.cjs').count++;
        return [cached, mode && (await require('./importer.js')()).value];
      };`,
      'importer.js': "'use strict';\nconsole.log('importer'); module.exports = () => import('modern/index.mjs');",
      'node_modules/modern/part.mjs': 'console.log("ran"); export const mode = process.env.MODE;',
      'node_modules/modern/index.mjs': 'import old, { count } from "./old.cjs"; import { mode } from "./part.mjs"; export const value = [mode, old, count];',
      'node_modules/modern/old.cjs': 'exports.count = 1;',
    };
    const { names } = await clone(t, code, [], { mode: 'a' });
    assert.ok(names.includes('["import","./node_modules/modern/part.mjs"]'), `${names}`);
    for (const [mode, value] of [['b', ['b', { count: 1 }, 1]], ['both', ['both', { count: 2 }, 2]], ['', '']]) {
      const { seen, names: more } = await clone(t, code, names, { mode });
      assert.deepEqual([seen.answer, seen.stdout, seen.stderr], [[false, value], mode && 'importer\nran\n', '']);
      assert.deepEqual(more.filter((name) => !name.includes('node:') && !name.includes('old.cjs')), []);
    }
  });
});

describe('learned names', { concurrency: 2 }, () => {
  it("get functions compiled, in packages, large minified bundles and Node.js's library", async (t) => {
    const code = {
      'index.js': `const small = require('small'), large = require('large');
        exports.main = () => [small.pattern.lastIndex, small.f(), large(), require('querystring').unescapeBuffer('%41')[0]];`,
      'node_modules/small/index.js': 'exports.pattern = /b*/g; exports.pattern.lastIndex = 3; exports.f = () => [1].map((x) => x + 1);',
      'node_modules/large/index.js': `var a="${'x'.repeat(1 << 20)}";module.exports=function(){return[1].map(function(x){return x+2})};`,
    };
    const first = await clone(t, code, [], {});
    const kinds = new Set(first.names.map((name) => JSON.parse(name).slice(0, 2).join(' ')));
    for (const kind of ['file ./node_modules/small/index.js', 'function ./node_modules/large/index.js', 'function node:querystring']) assert.ok(kinds.has(kind), kind);
    const second = await clone(t, code, first.names, {});
    assert.deepEqual([second.seen, second.names], [first.seen, []]);
  });

  it("are none for an action that only logs, hold no caller's data, and may come back as anything", async (t) => {
    assert.deepEqual((await clone(t, 'function main(p) { console.log("a line"); console.error("%d", 1, p); }', [], {}, { warmed: true })).names, []);
    const code = `async function main({ secret }) {
      await new Promise((done) => setTimeout(done, 20));
      fs.writeFileSync(secret + '.js', 'require("ms"); exports.f = () => 1');
      const installed = path.resolve('..', secret, 'node_modules');
      fs.mkdirSync(installed, { recursive: true });
      fs.writeFileSync(installed + '/new.js', '');
      require(installed + '/new.js');
      return [require('./' + secret).f(), new RegExp(secret).test(''), eval('({ ' + secret + '() { return 2; } })')[secret]()];
    }`;
    const junk = ['', 'null', '[]', '["constructor","a"]', '["require","./index.js","./none"]', '["import","./node_modules/none.mjs"]', '["function","node:url",-5,1e9]', '["require","./index.js","domain"]'];
    const { seen, names } = await clone(t, code, junk, { secret: 'hunter2' });
    assert.deepEqual([seen.answer, seen.unsafe, names.filter((name) => name.includes('hunter2'))], [[1, false, 2], undefined, []]);
  });
});

describe('the base snapshot', { concurrency: 2 }, () => {
  it('has fetch loaded, and shows no sign of it', async (t) => {
    const code = `const dispatchers = () => Object.getOwnPropertySymbols(globalThis).filter((key) => /undici/.test(key.description)).length > 0;
      async function main() {
        const seen = [process.moduleLoadList.some((name) => name.includes('undici')), dispatchers(), performance.getEntriesByType('resource').length];
        return [...seen, new Headers({ a: 'b' }).get('a'), dispatchers(), require('http').globalAgent.totalSocketCount, process.getActiveResourcesInfo().filter((name) => /TCP|Timeout/.test(name))];
      }`;
    const agent = await new Agent(t, code, { warmed: true }).load();
    assert.deepEqual(await agent.call({}), [true, false, 0, 'b', true, 0, []]);
    assert.equal((await agent.close()).stderr, '');
  });

  it('lets fetch use a dispatcher that the action sets, and time out as before', async (t) => {
    const port = await listen(t, net.createServer());
    const code = `const key = Symbol.for('undici.globalDispatcher.1'), why = (error) => error.cause.code ?? error.cause.message;
      async function main() {
        if (globalThis[key] === undefined) globalThis[key] = { dispatch() { throw new Error('mine'); } };
        const mine = await fetch('http://127.0.0.1:${port}').catch(why);
        delete globalThis[key];
        new Request('http://127.0.0.1');
        const dispatcher = new globalThis[key].constructor({ headersTimeout: 1 });
        return [mine, await fetch('http://127.0.0.1:${port}', { dispatcher }).catch(why)];
      }`;
    assert.deepEqual(await (await new Agent(t, code, { warmed: true }).load()).call({}), ['mine', 'UND_ERR_HEADERS_TIMEOUT']);
  });
});
