// The annotator's verdicts and rewrites.
'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { writeAction } = require('../../../runtimes/node/tests/agent.js');
const { annotate } = require('../annotate.js');
const { findEntry } = require('../entry.js');
const { stripProbes } = require('../probes.js');

function annotated(t, files, jit = true) {
  const entry = findEntry({ dir: writeAction(t, files), main: 'main' });
  const annotation = annotate(entry, jit);
  return { ...annotation, text: annotation.sources.get(entry.file) };
}

const verdictOn = (t, files) => annotated(t, files).report.find(({ name }) => name === 'f');

const PURE = {
  'changes to its arguments': 'function f(a) { a[0] = 1; a.sort(); delete a.b; }',
  'Math.random, also by another name': 'const { random } = Math, { floor } = Math; const f = () => floor(random() * Math.PI);',
  'a table and a setting': 'const T = [1], N = process.env.N; let size = 2; size++; const f = (i) => T[i] + T.indexOf(N) + size;',
  'mutual recursion': 'function f(n) { return n && g(n - 1); } function g(n) { return f(n); }',
  'a local that shadows a module': 'const fs = require("fs"); function f() { const fs = []; fs.push(1); return fs; }',
  'a class of its own': 'class V { x = 0; constructor() { this.y = 1; } grow() { this.x++; } } const f = () => new V().grow();',
  'collections and errors': 'function f(s) { if (!s) throw new RangeError("no"); return new Map(Object.entries(s)).size; }',
  'a place in a bundle': '!function () { var f = function (n) { return n; }; }();',
  'a sibling export': 'exports.g = (n) => n; exports.f = (n) => exports.g(n);',
};
for (const [name, code] of Object.entries(PURE)) {
  test(`a function with ${name} is a candidate`, (t) => {
    const { candidate, reason } = verdictOn(t, { 'index.js': code });
    assert.deepEqual({ candidate, reason }, { candidate: true, reason: undefined });
  });
}

// In each, the cause is on the second line.
const IMPURE = [
  ['function f() {\nconsole.log(1); }', /console\.log/],
  ['const fs = require("fs"); function f() {\nfs.readFileSync("x"); }', /fs\.readFileSync.*module fs/],
  ['function f() {\nreturn require("os"); }', /uses require/],
  ['function f() {\nreturn process.env.X; }', /uses process\.env/],
  ['let n; function f() {\nn++; }', /writes to n/],
  ['function f() {\nundeclared = 1; }', /writes to undeclared/],
  ['const cache = {}; function f(k) {\ncache[k] = 1; }', /writes to cache/],
  ['const o = {}; function f(k) {\n[o.a] = k; }', /writes to o\.a/],
  ['const seen = []; function f(k) {\nseen.push(k); }', /changes seen/],
  ['function f() {\nf.count++; }', /writes to f\.count/],
  ['const f = function g() {\ng.count++; }', /writes to g\.count/],
  ['function f() {\nMath.random = null; }', /writes to Math\.random/],
  ['function f(o) {\nObject.freeze(o); }', /Object\.freeze/],
  ['function f() {\nconst m = Math; m.x = 1; }', /uses Math/],
  ['function f(o) {\no.constructor.x = 1; }', /\.constructor/],
  ['class f {\nstatic #cache = new Map(); }', /static #cache/],
  ['function f(db) {\ndb.query(); }', /\.query\(\)/],
  ['const db = require("redis").createClient(); function f() {\nreturn db.get(1); }', /comes from a module/],
  ['function f() {\nreturn this.x; }', /uses this/],
  ['function f() { return [1].map(function () {\nthis.x = 1; }); }', /uses this/],
  ['function f(s) {\nreturn eval(s); }', /uses eval/],
  ['function f() {\nimport("fs"); }', /imports a module/],
  ['\nasync function f() {}', /is async/],
  ['const next = ((s) => () => s++)(1); function f() {\nreturn next(); }', /calls next/],
  ['function g() {} g = console.log; function f() {\ng(); }', /calls g/],
  ['function h() { fetch("x"); } const g = () => h(); function f() {\ng(); }', /uses g, which is not a candidate/],
  ['exports.main = main; function main() {} function f() {\nmain(); }', /uses main/],
  ['exports.main = f;\nfunction f() {}', /is the entry point/],
];
for (const [code, expected] of IMPURE) {
  test(`a function is no candidate for this reason: ${expected.source}`, (t) => {
    const { candidate, reason, reasonLine } = verdictOn(t, { 'index.js': code });
    assert.match(reason, expected);
    assert.deepEqual({ candidate, reasonLine }, { candidate: false, reasonLine: 2 });
  });
}

const IMPORTS = {
  'a namespace': (g) => ({ 'index.js': 'const lib = require("./lib"); const f = () => lib.g();', 'lib/index.js': `exports.g = ${g}` }),
  'destructuring and a re-export': (g) => ({
    'index.js': 'const { g: h } = require("./a"); const f = () => h();',
    'a.js': 'module.exports = require("./b");',
    'b.js': `const g = ${g}; module.exports = { g };`,
  }),
  "TypeScript's output": (g) => ({
    'index.js': 'const a_1 = __importDefault(require("./a")); const f = () => (0, a_1.default)();',
    'a.js': `exports.default = void 0; const g = ${g}; exports.default = g;`,
  }),
  'ES modules': (g) => ({
    'index.mjs': 'import * as a from "./a.mjs"; const f = () => a.h();',
    'a.mjs': 'export * from "./b.mjs";',
    'b.mjs': 'import c from "./c.cjs"; const { g } = c; export { g as h };',
    'c.cjs': `exports.g = ${g}`,
  }),
};
for (const [name, files] of Object.entries(IMPORTS)) {
  test(`purity is followed through ${name}`, (t) => {
    assert.equal(verdictOn(t, files('() => 1')).reason, undefined);
    assert.match(verdictOn(t, files('() => console.log(1)')).reason, /uses g, which is not a candidate/);
  });
}

test('packages are not analysed', (t) => {
  const files = { 'index.js': 'const g = require("./node_modules/g"); const f = () => g();', 'node_modules/g/index.js': 'module.exports = () => 1' };
  const { report } = annotated(t, files);
  assert.deepEqual(report.map(({ file, candidate }) => [file, candidate]), [['index.js', false]]);
});

test('cycles of aliases and of imports end', (t) => {
  const files = { 'index.js': 'var a = b, b = a; module.exports = require("./index"); const f = () => a() + exports.g();' };
  assert.equal(verdictOn(t, files).candidate, false);
});

test('a rewrite moves no line, and only adds', (t) => {
  const code = [
    'const a = (x) => (y) => ({ x, y });',
    'function b({ p, q: [r] = [] }, s = 1) { "a directive"',
    '  return [p, r].map(function () {}); }',
    'exports.c = (...rest) => rest;',
    'exports.d = [a, b]; // the end',
  ].join('\r\n');
  const { text } = annotated(t, { 'index.js': code });
  assert.match(text.split('\r\n')[1], /"a directive".*see\(1, \{p: p, q: \[r\]\}, s\)/);
  assert.ok(stripProbes(text).startsWith(`${code}\n`));
});

test('only functions that repeat code get a probe', (t) => {
  const { subjects } = annotated(t, { 'index.js': 'const square = (x) => x * x; exports.g = (x) => square(x); exports.f = (xs) => xs.map((x) => square(x));' });
  assert.deepEqual(subjects.map(({ label, probed }) => [label, probed]), [['square', false], ['g', false], ['f', true]]);
});

test('a file that cannot be analysed is reported and left as written', (t) => {
  const { report, sources } = annotated(t, {
    'index.js': 'require("./bad"); require("./huge"); require("./missing"); require("./asm");',
    'asm.js': 'exports.m = function () { "use asm"; function f() {} return f; };',
    'bad.js': '\nlet let',
    'huge.js': `exports.f = () => 1; // ${'x'.repeat(600_000)}`,
  });
  assert.deepEqual(report.map(({ file, candidate, reasonLine }) => [file, candidate, reasonLine]), [['bad.js', false, 2], ['huge.js', false, 1], ['asm.js', false, 1]]);
  assert.equal(sources.size, 1);
});

test('without jit nothing is parsed, and the three steps are only appended', (t) => {
  const code = 'this is not JavaScript';
  const { text, report } = annotated(t, { 'index.js': code }, false);
  assert.deepEqual(report, []);
  assert.ok(text.startsWith(`${code}\n`));
  assert.match(text, /fireworks\.hypercall\(\)/);
});
