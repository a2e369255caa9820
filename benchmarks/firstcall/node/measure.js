// Times the first call after the hypercall against a warm call, with the real launcher and no VM. docs/first-call-node.md has
// the method. Usage: node measure.js [--rounds N] [--only COLUMN,...] [HANDLER...]
'use strict';

const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { parseArgs } = require('node:util');
const cases = require('./cases.js');

const ROOT = path.join(__dirname, '../../..');
const { Agent } = require(`${ROOT}/runtimes/node/tests/agent.js`);

const WARM_CALLS = 1000;
const [PAUSED_CALLS, PAUSE_MS] = [5, 30];
const REMAKES = 3;
const [FIRST_LOOK, LAST_LOOK] = [32, 1024];

// The action's entry file. It is the same for every handler and every way of starting.
const TIMED = `const { main } = require('./handler.js');
exports.main = async (params) => {
  const began = performance.now();
  const answer = await main(params);
  return { ms: performance.now() - began, answer };
};
performance.now();`;

/** @typedef {{agent: any, call: () => Promise<number>, learned: string[]}} Subject `call` gives the milliseconds in `main` */

/** @param {number[]} values */
const median = (values) => [...values].sort((a, b) => a - b)[values.length >> 1];

/** @param {number[]} values */
const geometricMean = (values) => Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);

/**
 * Moves a handler's requires to the start of `main`.
 * @param {string} source
 */
function requiringInside(source) {
  const requires = source.match(/^const .* = require\(.*\n/gm) ?? [];
  return requires.reduce((text, line) => text.replace(line, ''), source).replace(/^exports\.main = .*\n/m, `$&${requires.join('')}`);
}

/**
 * Starts a launcher on a handler, and ends it after `use`.
 * @template T
 * @param {string} name
 * @param {boolean} inside
 * @param {(subject: Subject) => Promise<T>} use
 */
async function withLauncher(name, inside, use) {
  const source = fs.readFileSync(path.join(__dirname, 'handlers', `${name}.js`), 'utf8');
  /** @type {(() => void)[]} */
  const cleanups = [];
  const files = { 'index.js': TIMED, 'handler.js': inside ? requiringInside(source) : source };
  const agent = new Agent({ after: (/** @type {() => void} */ cleanup) => cleanups.unshift(cleanup) }, files, { warmed: true });
  fs.symlinkSync(path.join(__dirname, 'node_modules'), path.join(agent.dir, 'node_modules'));
  async function call() {
    const { ms, answer } = await agent.call(cases[name].params);
    cases[name].check(answer);
    return ms;
  }
  try {
    return await use({ agent, call, learned: agent.learned });
  } finally {
    await agent.close();
    for (const cleanup of cleanups) cleanup();
  }
}

/**
 * Gathers names as the host does, which makes the snapshot again while new ones come.
 * @param {string} name
 * @param {boolean} inside
 */
async function learn(name, inside) {
  /** @type {string[]} */
  const learned = [];
  for (let made = 0; made < REMAKES; made++) {
    const fresh = await withLauncher(name, inside, async (subject) => {
      await subject.agent.restore({ jit: true, learn: true, learned });
      await subject.call();
      return subject.learned;
    });
    if (fresh.length === 0) break;
    learned.push(...fresh);
  }
  return learned;
}

/** @param {Subject} subject */
async function firstCall({ agent, call }) {
  if (agent.hypercall.unsafe) throw new Error(agent.hypercall.unsafe);
  agent.send({ type: 'resume' });
  return call();
}

/**
 * Calls until the times level off, by the host's rule.
 * @param {Subject} subject
 */
async function levelOff({ call }) {
  const times = [];
  for (let look = FIRST_LOOK; look <= LAST_LOOK; look *= 2) {
    while (times.length < look) times.push(await call());
    if (median(times.slice(look / 2)) >= 0.9 * median(times.slice(look / 8, look / 4))) break;
  }
  return times.length;
}

/**
 * @param {string} name
 * @param {number} rounds
 * @param {string[] | undefined} only
 * @returns {Promise<Record<string, number>>} the median of each column
 */
async function measure(name, rounds, only) {
  const [learned, learnedInside] = [await learn(name, false), await learn(name, true)];
  /** @type {(inside: boolean, fields: object) => () => Promise<Record<string, number> | number>} */
  const restored = (inside, fields) => () =>
    withLauncher(name, inside, async (subject) => {
      await subject.agent.snapshot({ jit: true, ...fields });
      return firstCall(subject);
    });
  /** @type {Record<string, () => Promise<Record<string, number> | number>>} */
  const columns = {
    warm: () =>
      withLauncher(name, false, async ({ agent, call }) => {
        await agent.restore({ jit: true });
        const times = [];
        while (times.length < WARM_CALLS) times.push(await call());
        // A first call never follows straight on another, so it finds the processor's caches cold.
        const paused = [];
        while (paused.length < PAUSED_CALLS) paused.push(await sleep(PAUSE_MS).then(call));
        return { warm: median(times.slice(-WARM_CALLS / 5)), paused: median(paused) };
      }),
    unlearned: restored(false, {}),
    learning: restored(false, { learn: true }),
    learned: restored(false, { learn: true, learned }),
    traffic: () =>
      withLauncher(name, false, async (subject) => {
        await subject.agent.serveTraffic({ jit: true, learned });
        const calls = await levelOff(subject);
        await subject.agent.save();
        return { traffic: await firstCall(subject), calls };
      }),
    insideUnlearned: restored(true, {}),
    inside: restored(true, { learn: true, learned: learnedInside }),
  };
  /** @type {Record<string, number[]>} */
  const samples = {};
  for (let round = 0; round < rounds; round++) {
    for (const [column, take] of Object.entries(columns)) {
      if (only && !only.includes(column)) continue;
      const taken = await take();
      for (const [key, value] of Object.entries(typeof taken === 'number' ? { [column]: taken } : taken)) (samples[key] ??= []).push(value);
    }
  }
  return Object.fromEntries(Object.entries(samples).map(([column, values]) => [column, median(values)]));
}

/** @param {Record<string, Record<string, number>>} medians by handler and column */
function print(medians) {
  const ratios = [['unlearned', 'warm'], ['learning', 'warm'], ['learned', 'warm'], ['traffic', 'warm'], ['traffic', 'paused'], ['insideUnlearned', 'unlearned'], ['inside', 'learned']];
  /** @type {(valueOf: (column: string) => number) => object} */
  const row = (valueOf) => Object.fromEntries(ratios.filter(([a, b]) => valueOf(a) && valueOf(b)).map(([a, b]) => [`${a} ÷ ${b}`, Number((valueOf(a) / valueOf(b)).toFixed(2))]));
  const entries = Object.entries(medians);
  const rounded = (/** @type {object} */ one) => Object.fromEntries(Object.entries(one).map(([key, value]) => [key, Number(value.toFixed(2))]));
  console.log(`Node.js ${process.versions.node}: milliseconds in main, and the calls before a snapshot after traffic`);
  console.table(Object.fromEntries(entries.map(([name, one]) => [name, rounded(one)])));
  console.table({
    ...Object.fromEntries(entries.map(([name, one]) => [name, row((column) => one[column])])),
    'geometric mean': row((column) => geometricMean(entries.map(([, one]) => one[column]))),
  });
}

async function main() {
  const { values, positionals } = parseArgs({ options: { rounds: { type: 'string' }, only: { type: 'string' } }, allowPositionals: true });
  execFileSync(path.join(ROOT, 'runtimes/clones/build.sh'));
  if (!fs.existsSync(path.join(__dirname, 'node_modules'))) execFileSync('npm', ['ci', '--ignore-scripts', '--no-audit'], { cwd: __dirname });
  /** @type {Record<string, Record<string, number>>} */
  const medians = {};
  for (const name of positionals.length > 0 ? positionals : Object.keys(cases)) {
    medians[name] = await measure(name, Number(values.rounds ?? 5), values.only?.split(','));
  }
  print(medians);
}

main();
