// Observation, synthetic training and warm-up, judged from inside the action by V8's own status.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { describe, it } = require('node:test');
const { Agent } = require('./agent.js');

const STATUS = `require('v8').setFlagsFromString('--allow-natives-syntax');
  const status = new Function('f', 'return %GetOptimizationStatus(f)'), optimised = (f) => (status(f) & 64) !== 0;`;

/** An action whose main reports on its own call of `kernel`. */
const around = (code, call) => `${STATUS}\n${code}
  let calls = 0;
  function main(p) {
    const before = optimised(kernel), value = ${call};
    return { before, after: optimised(kernel), value, calls: ++calls };
  }
  exports.main = main;`;

const DIVISORS = `function kernel(n) {
  const found = [];
  for (let d = 1; d * d <= n; d++) if (n % d === 0) found.push(d, n / d);
  return found.sort((a, b) => a - b);
}`;

/** Runs an action once to get its profile, and again from a snapshot made with that. */
async function profiled(t, code, parameters, fields = {}) {
  const first = await new Agent(t, code).restore({ jit: true, ...fields });
  const { profile, body } = await first.run(parameters);
  assert.ok(profile, `nothing was hot\n${first.stderr}`);
  const agent = await new Agent(t, code).restore({ jit: true, profile, ...fields });
  const frame = await agent.run(parameters);
  return { first: JSON.parse(body), second: JSON.parse(frame.body), profile, again: frame.profile, agent };
}

describe('a hot function enters optimised and stays so', { concurrency: 2 }, () => {
  const kernels = {
    'on integers past the small ones': [around(DIVISORS, 'kernel(p.n)'), { n: 963761198400 }],
    'on a number that comes as text': [around(DIVISORS, 'kernel(p.n)'), { n: '6983776800' }],
    'on nested arrays made by a helper': [
      around(
        `const grid = (n) => Array.from({ length: n }, (_, y) => Array.from({ length: n }, (_, x) => (x * y) % 9));
        function kernel(n) { const g = grid(n); let sum = 0;
          for (let y = 1; y < n; y++) for (let x = 1; x < n; x++) sum += g[y][x] * g[x - 1][y - 1];
          return sum; }`,
        'kernel(p.n)',
      ),
      { n: 300 },
    ],
    'on objects that it changes': [
      around(
        `function kernel(bodies, { steps, dt }) {
          for (let s = 0; s < steps; s++) for (const b of bodies) { b.v -= b.x * dt; b.x += b.v * dt; }
          return bodies[0].x; }`,
        'kernel(p.bodies, p.options)',
      ),
      { bodies: [{ x: 1.5, v: 0.5 }, { x: 2.5, v: 0.25 }], options: { steps: 50_000, dt: 0.01 } },
    ],
    'when it recurses': [around('const kernel = (n) => (n < 2 ? n : kernel(n - 1) + kernel(n - 2));', 'kernel(p.n)'), { n: 27 }],
    'when its sum overflows': [
      around('function kernel(n) { let s = 0; for (let i = 0; i < n; i++) s += i; return s; }', 'kernel(p.n)'),
      { n: 3_000_000 },
    ],
    'with a class and a table from another file': [
      {
        'index.js': around('const { kernel } = require("./lib/kernel");', 'kernel(p.text)'),
        'lib/kernel.js': `const lib = require('./hash.js');
          exports.kernel = function (text) { const hash = new lib.Hash();
            for (let r = 0; r < 200; r++) for (let i = 0; i < text.length; i++) hash.mix(text.charCodeAt(i));
            return hash.value; };`,
        'lib/hash.js': `const TABLE = Int32Array.from({ length: 256 }, (_, i) => i * 2654435761);
          class Hash { value = 0; mix(byte) { this.value = (this.value << 5) ^ TABLE[byte & 255]; } }
          module.exports = { Hash, log: console.log };`,
      },
      { text: 'some words '.repeat(100) },
    ],
    'as a static method': [
      around(
        `class Util { static log() { console.log(); } static odd(i) { return i & 1; }
          static count(n) { let odd = 0; for (let i = 0; i < n; i++) odd += Util.odd(i); return odd; } }
        const kernel = Util.count;`,
        'kernel(p.n)',
      ),
      { n: 1_000_000 },
    ],
    'in a bundle': [`(() => { "use strict"; ${around(DIVISORS, 'kernel(p.n)')} })();`, { n: 963761198400 }],
    'in an ES module': [
      {
        'index.mjs': `import { createRequire } from 'module'; import { kernel } from './kernel.mjs';
          const require = createRequire(import.meta.url), exports = {}; ${around('', 'kernel(p.n)')} export { main };`,
        'kernel.mjs': `export ${DIVISORS}`,
      },
      { n: 963761198400 },
    ],
  };
  for (const [name, [code, parameters]] of Object.entries(kernels)) {
    it(name, async (t) => {
      const { first, second, again, agent } = await profiled(t, code, parameters);
      assert.equal(first.before, false);
      assert.deepEqual(second, { before: true, after: true, value: first.value, calls: 1 });
      assert.ok(agent.hypercall.jit.some((label) => /kernel$|^Util\.count$/.test(label)));
      assert.equal(again, undefined);
    });
  }
});

describe('observation', { concurrency: 2 }, () => {
  it('reports only what is hot, once, and later what is new', async (t) => {
    const agent = await new Agent(t, around(DIVISORS, 'kernel(p.n)')).restore({ jit: true });
    assert.equal(agent.hypercall.candidates, 1);
    assert.equal((await agent.run({ n: 256 })).profile, undefined);
    const signatures = async (n) => (await agent.run({ n })).profile?.map(({ signature }) => signature);
    assert.deepEqual(await signatures(2 ** 40), ['[["int",2]]', '["wide"]']);
    assert.equal(await signatures(2 ** 41), undefined);
    assert.deepEqual(await signatures(0.5), ['["float"]']);
  });

  it("keeps none of a caller's values or keys, and calls no getter", async (t) => {
    const code = around(
      `let reads = 0; const trap = { get name() { return reads++; } };
      function kernel(user) { let s = 0; for (let i = 0; i < 1e6; i++) s += i % 3; return user.pin + s; }`,
      '[kernel(p), kernel(trap), kernel(new Proxy({}, { ownKeys: () => [reads++] })), reads][3]',
    );
    const agent = await new Agent(t, code).restore({ jit: true });
    const { profile, body } = await agent.run({ pin: 4711, name: 'hunter2', 'card-4242': [1] });
    assert.deepEqual(profile, [{ function: 'kernel', signature: '[{"pin":["int",3],"name":["text",0]}]' }]);
    assert.equal(JSON.parse(body).value, 0);
  });

  it("leaves RegExp's last match alone", async (t) => {
    const code = around(DIVISORS, `(/(\\d+)-(\\d+)/.test('4-9'), [kernel(RegExp.$1), kernel(RegExp.$2), String(kernel) && RegExp.$2])`);
    const agent = await new Agent(t, code).restore({ jit: true });
    assert.deepEqual((await agent.call({})).value, [[1, 2, 2, 4], [1, 3, 3, 9], '9']);
  });

  it('leaves room to recurse as deep as plain Node.js does', async (t) => {
    const code = `function kernel({ n, a, b }) { return n === 0 ? a : kernel({ n: n - 1, a, b }); }
      function main({ n }) { return [kernel({ n, a: 1, b: 2 })]; }`;
    const search = `${code} let n = 0; try { for (; n < 1e5; n += 250) main({ n: n + 250 }); } catch { console.log(n); }`;
    const n = Number(execFileSync(process.execPath, ['--no-opt', '--no-maglev', '-e', search]));
    assert.ok(n > 0);
    const agent = await new Agent(t, code, { flags: ['--no-opt'] }).restore({ jit: true });
    assert.deepEqual(await agent.call({ n }), [1]);
  });

  it('sees work that is done in callbacks', async (t) => {
    const code = around('const kernel = (list) => list.reduce((sum, x) => sum + x * x, 0);', 'kernel(p.list)');
    const { second } = await profiled(t, code, { list: Array(5000).fill(0.5) });
    assert.deepEqual(second, { before: true, after: true, value: 1250, calls: 1 });
  });

  it('is off without jit', async (t) => {
    const agent = await new Agent(t, around(DIVISORS, 'kernel(p.n)')).restore();
    assert.equal(agent.hypercall.candidates, 0);
    assert.equal((await agent.run({ n: 2 ** 40 })).profile, undefined);
  });

  it('gives every function baseline code that outlasts collections, with jit and not without', async (t) => {
    const code = `${STATUS} function unused() { console.log(() => 1); }
      function main() { for (let i = 0; i < 10; i++) gc(); unused(); return [(status(unused) & (1 << 15)) !== 0]; }`;
    for (const jit of [true, false]) assert.deepEqual(await (await new Agent(t, code).restore({ jit })).call({}), [jit]);
  });
});

describe('synthetic runs', { concurrency: 2 }, () => {
  const INT = [{ function: 'kernel', signature: '[["int",3]]' }];
  const traces = {
    'a table changed through an alias': [
      `const TABLE = { list: [1], bytes: new Uint8Array(1), seen: new Map([[1, 1]]) };
      const spoil = (o, n) => { o.list.push(n); o.bytes[0]++; o.seen.set(n, n); delete o.list[0]; o.extra = n; };
      function kernel(n) { for (let i = 0; i < 2; i++) spoil(TABLE, n); }`,
      '[Object.keys(TABLE), TABLE.list, TABLE.bytes[0], [...TABLE.seen]]',
      [['list', 'bytes', 'seen'], [1], 0, [[1, 1]]],
    ],
    'a buffer that a compiled function works in': [
      'const SCRATCH = new Int32Array(2); function kernel(n) { const s = SCRATCH; for (let i = 0; i < n; i++) s[i & 1] ^= i + 1; }',
      '[...SCRATCH]',
      [0, 0],
      true,
    ],
    'a table that is read beside a small Buffer': [
      `const LETTERS = Buffer.from('abc'), TABLE = Uint8Array.of(7, 8, 9);
      function kernel(n) { let s = 0; for (let i = 0; i < n; i++) s += LETTERS[i % 3] * TABLE[i % 3]; return s; }`,
      '[String(LETTERS), ...TABLE]',
      ['abc', 7, 8, 9],
      true,
    ],
    "the action's own Math.random": ['let draws = 0; Math.random = () => ++draws; const kernel = (n) => [n].map(() => Math.random());', 'draws', 0],
    'a replaced method': [
      'let uses = 0; const { at } = []; Array.prototype.at = function (i) { uses++; return at.call(this, i); }; const kernel = (n) => [n].map((x) => [x].at(0));',
      'uses',
      0,
    ],
    'a getter': [
      'let reads = 0; const config = Object.defineProperty({}, "size", { get: () => ++reads }); const kernel = (n) => [n].map(() => config.size);',
      'reads',
      0,
    ],
    'a helper that is swapped at load': [
      'let logged = 0; const lib = { twice: Math.abs }; Object.assign(lib, { twice: () => logged++ }); const kernel = (n) => [n].map((x) => lib.twice(x));',
      'logged',
      0,
    ],
  };
  for (const [name, [code, state, expected, compiled = false]] of Object.entries(traces)) {
    it(`leave no trace in ${name}`, async (t) => {
      const agent = await new Agent(t, around(code, state)).restore({ jit: true, profile: INT });
      assert.equal(agent.hypercall.candidates, 1);
      const { value, before } = await agent.call({});
      assert.deepEqual({ value, before }, { value: expected, before: compiled });
    });
  }

  it('leave no trace in a private static field', async (t) => {
    const code = `class Memo { static #seen = new Set(); static note(n) { return Memo.#seen.add(n).size; } }
      function kernel(n) { for (let i = 0; i < 2; i++) Memo.note(n); }`;
    const agent = await new Agent(t, around(code, 'Memo.note(-1)')).restore({ jit: true, profile: INT });
    assert.equal((await agent.call({})).value, 1);
  });

  it('stay clear of a table of 2 ** n entries', async (t) => {
    const code = 'function kernel(n) { for (const x of new Float64Array(2 ** n).fill(1)) return x; }';
    const agent = await new Agent(t, around(code, 'process.resourceUsage().maxRSS / 1024')).restore({
      jit: true,
      profile: [{ function: 'kernel', signature: '[["int",1]]' }],
    });
    const { value: peakMiB } = await agent.call({});
    assert.ok(peakMiB < 512, `${peakMiB} MiB`);
  });

  // How much it allocates before its time is up depends on the machine. What is kept does not.
  it('keep nothing of a loop that never stops allocating', async (t) => {
    const code = 'function kernel(n) { const digits = []; while (n < 99) digits.push(n); }';
    const agent = new Agent(t, around(code, '(gc(), process.memoryUsage().heapUsed / 2 ** 20)'), { flags: ['--max-old-space-size=2048'] });
    await agent.restore({ jit: true, profile: [{ function: 'kernel', signature: '[["int",1]]' }] });
    const { value: heapMiB } = await agent.call({});
    assert.ok(heapMiB < 32, `${heapMiB} MiB`);
  });

  it('are stopped when they do not return, and skip a profile that makes no sense', async (t) => {
    const code = around('function kernel(n) { while (n !== 9999) n = (n + 1) % 9000; return n; }', 'kernel(9999)');
    const signatures = ['', '{', '[["int",99]]', '[{"__proto__":"null"}]', '[["Function",1,"null"]]', '[["digits",["text",1]]]', 7];
    const profile = [...INT, null, { function: 'main', signature: '[{}]' }, ...signatures.map((signature) => ({ function: 'kernel', signature }))];
    const agent = await new Agent(t, code).restore({ jit: true, profile });
    const { value, calls } = await agent.call({});
    assert.deepEqual({ value, calls }, { value: 9999, calls: 1 });
  });
});

describe('warm-up', { concurrency: 2 }, () => {
  it('compiles what it ran, pure or not, and runs main once for each input', async (t) => {
    const agent = new Agent(t, {
      'index.js': `${STATUS} let calls = 0;
        exports.main = async (p) => {
          const { kernel, tally } = require('./late.js'), before = [kernel, tally].map(optimised);
          console.log('call', ++calls);
          const value = [kernel(p.n).length, tally(50)];
          return { before, after: [kernel, tally].map(optimised), value };
        };`,
      'late.js': `${DIVISORS} let total = 0; function tally(n) { for (let i = 0; i < n; i++) total++; return total; }
        module.exports = { kernel, tally };`,
    });
    await agent.restore({ jit: true, warmup: [{ n: 2 ** 40 }, { n: 2 ** 36 }] });
    assert.deepEqual(agent.hypercall.jit, ['late.js:kernel', 'late.js:tally']);
    assert.deepEqual(await agent.call({ n: 2 ** 42 }), { before: [true, true], after: [true, true], value: [44, 150] });
    assert.equal((await agent.close()).stdout, 'call 1\ncall 2\ncall 3\n');
  });

  it('reports each failure, and goes on', async (t) => {
    const inputs = [
      'throw new Error("thrown")',
      'Promise.reject("rejected")',
      '({ error: "returned" })',
      'new Promise(() => setTimeout(() => { throw "uncaught"; }))',
      'process.exit(3)',
    ];
    const agent = await new Agent(t, 'function main(p) { return eval(p.code); }').restore({ warmup: inputs.map((code) => ({ code })) });
    assert.deepEqual(await agent.call({ code: '[1]' }), [1]);
    assert.deepEqual((await agent.close()).stderr.match(/^fireworks.*/gm), [
      'fireworks: warm-up 1 of 5 failed: Error: thrown',
      'fireworks: warm-up 2 of 5 failed: rejected',
      'fireworks: warm-up 3 of 5 failed: returned',
      'fireworks: warm-up 4 of 5 failed: uncaught',
      'fireworks: warm-up 5 of 5 failed: Error: process.exit(3) was called',
    ]);
  });
});

describe('annotate', { concurrency: 2 }, () => {
  it('gives the text that runs, and runs none of it', async (t) => {
    const code = `console.log('loaded'); ${DIVISORS}\nfunction main() { return [require('vm').runInNewContext('Function.prototype.toString').call(kernel)]; }`;
    const annotator = new Agent(t, code);
    const { body, functions } = await annotator.request('annotate', { jit: true }, 'annotated');
    assert.deepEqual(functions.map(({ name, candidate }) => [name, candidate]), [['kernel', true], ['main', false]]);
    assert.match(body, /fireworks\.jit\(\)[^]*fireworks\.hypercall\(\)[^]*fireworks\.entry\(parameters\)/);
    assert.equal((await annotator.close()).stdout, '');
    const [running] = await (await new Agent(t, code).restore({ jit: true })).call({});
    assert.match(running, /__fireworks\.see/);
    assert.ok(body.includes(running));
  });

  it('fails on a syntax error, with its line', async (t) => {
    const { error } = await new Agent(t, '\nfunction main( {]').request('annotate', { jit: true }, 'failed');
    assert.match(error, /index\.js:2\nSyntaxError/);
  });
});
