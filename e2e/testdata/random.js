// Draws from every source while loading, keeps the references, and draws again in main.
const crypto = require('crypto');
const vm = require('vm');
const uuid = require('uuid');

const { random } = Math;
const { randomBytes } = crypto;
const context = vm.createContext({});

const sources = {
  math: () => Math.random(),
  savedMath: () => random(),
  oldContext: () => vm.runInContext('Math.random()', context),
  newContext: () => vm.runInNewContext('Math.random()'),
  bytes: () => randomBytes(16).toString('hex'),
  pooledThread: () => new Promise((resolve) => randomBytes(16, (_, bytes) => resolve(bytes.toString('hex')))),
  int: () => crypto.randomInt(2 ** 47),
  uuid: () => crypto.randomUUID(),
  web: () => crypto.webcrypto.getRandomValues(new Uint32Array(4)).join(),
  key: () => crypto.createECDH('prime256v1').generateKeys('hex'),
  uuidPackage: () => uuid.v4(),
  kernel: () => {
    const fs = require('fs');
    const bytes = Buffer.alloc(16);
    fs.readSync(fs.openSync('/dev/urandom'), bytes);
    return bytes.toString('hex');
  },
};

async function draw() {
  const drawn = {};
  for (const [name, source] of Object.entries(sources)) drawn[name] = String(await source());
  return drawn;
}

// A timer that is overdue at the restore is the earliest code of the action's that can run.
let ticks = 0;
let early;
const loaded = draw();
setInterval(() => {
  ticks++;
  early = Math.random();
}, 20);
exports.beforeSnapshot = () => loaded;

let state = 42;
const seeded = () => (state = (state * 48271) % 2147483647);

let restoredAt;
exports.afterRestore = () => {
  restoredAt = performance.now();
  ticks = 0;
};

async function readClock(url) {
  const before = Date.now() / 1000;
  const response = await new Promise((resolve) => require('http').get(url, resolve));
  return [before, Number((await response.toArray()).join('')), Date.now() / 1000];
}

exports.main = async ({ clock }) => {
  const now = Date.now() / 1000;
  const drawn = await draw();
  await new Promise((resolve) => setTimeout(resolve, 40));
  const extraTicks = Math.max(0, ticks - 1 - Math.ceil((performance.now() - restoredAt) / 19));
  if (clock) await readClock(clock);
  return { now, drawn: { ...drawn, early: String(early) }, seeded: [seeded()], extraTicks, clock: clock && (await readClock(clock)) };
};
