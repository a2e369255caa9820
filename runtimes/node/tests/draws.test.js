// Each draw before the snapshot is traced to its package and line, and judged.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const os = require('node:os');
const { describe, it } = require('node:test');
const { Agent } = require('./agent.js');

const using = (name, source, use = '') => ({
  'index.js': `const used = require('${name}');\n${use}\nexports.main ??= () => ({});`,
  [`node_modules/${name}/index.js`]: `const crypto = require('crypto');\n${source}`,
});

/** The lines that the snapshot's one warning names, if it has one. */
async function warnedOf(t, code, fields) {
  const agent = new Agent(t, code);
  assert.equal((await agent.snapshot(fields)).unsafe, undefined);
  const { stderr } = await agent.close();
  return stderr.replace(/^fireworks: a random value that is kept .* drawn at: (.*)\n$/, '$1');
}

describe('a draw', { concurrency: 2 }, () => {
  for (const draw of [
    'Math.random()',
    'crypto.randomBytes(8)',
    'crypto.randomBytes(8, () => {})',
    'crypto.randomUUID()',
    'crypto.randomInt(9)',
    'crypto.randomFillSync(Buffer.alloc(8))',
    'globalThis.crypto.getRandomValues(new Uint8Array(8))',
    'crypto.generateKeyPairSync("ed25519")',
    'crypto.generateKeyPair("rsa", { modulusLength: 2048 }, () => {})',
    'crypto.createECDH("prime256v1").generateKeys()',
    'crypto.getDiffieHellman("modp14").generateKeys()',
    'require("os").networkInterfaces()',
    'require("uuid").v4()',
  ]) {
    it(`by ${draw} in an unknown package costs the snapshot`, async (t) => {
      // The first call fills uuid's pool, so that the package's call draws nothing new.
      const code = using('@shop/tickets', `exports.issue = () => ${draw};`, 'require("uuid").v4(); used.issue();');
      assert.equal(
        (await new Agent(t, code).snapshot()).unsafe,
        'random values were drawn before the snapshot by @shop/tickets (@shop/tickets/index.js:2), and clones might repeat them. ' +
          'The annotation fireworks-snapshot true accepts that',
      );
    });
  }

  it('is seen in a warm-up, and in an ES module', async (t) => {
    const agent = new Agent(t, {
      'index.mjs': 'import { issue } from "./node_modules/tickets/index.mjs"; export const main = () => [issue()];',
      'node_modules/tickets/index.mjs': 'import { randomUUID } from "node:crypto";\nexport const issue = () => randomUUID();',
    });
    assert.match((await agent.snapshot({ warmup: [{}] })).unsafe, /by tickets \(tickets\/index.mjs:2\)/);
  });

  it('by a native library is traced to its file', async (t) => {
    const code = using('tickets', 'try { require("./native.node"); } catch {}');
    code['native.c'] = 'char bytes[8]; void *napi_register_module_v1(void) { getentropy(bytes, 8); return 0; }';
    const agent = new Agent(t, code);
    execFileSync('tcc', ['-w', '-shared', '-o', 'node_modules/tickets/native.node', 'native.c'], { cwd: agent.dir });
    assert.match((await agent.snapshot()).unsafe, /by tickets \(tickets\/native.node\)/);
  });

  it('may be accepted by the owner', async (t) => {
    const code = using('tickets', 'exports.bytes = crypto.randomFillSync(Buffer.alloc(512));');
    assert.equal(await warnedOf(t, code, { acceptsSharing: true }), 'tickets/index.js:2');
  });

  it("in the action's own files gets one warning with the lines", async (t) => {
    const code = 'const id = require("uuid").v4();\nfor (let i = 0; i < 3; i++) Math.random();\nconst main = () => [id];';
    assert.equal(await warnedOf(t, code, { jit: true }), 'index.js:1, index.js:2');
  });

  it('that the table calls harmless, or that a package makes as it loads and passes to nobody, gets none', async (t) => {
    assert.equal(await warnedOf(t, using('axios', 'exports.boundary = () => Math.random();', 'used.boundary();')), '');
    assert.equal(await warnedOf(t, using('lodash', 'Math.random();')), '');
  });

  it('is repaired if the repair knows it, and otherwise costs the snapshot', async (t) => {
    const main = 'const before = used.join(); exports.main = () => [used.join() === before];';
    const repaired = await new Agent(t, using('bson', 'module.exports = crypto.randomBytes(5);', main)).restore();
    assert.deepEqual(await repaired.call({}), [false]);
    assert.match((await new Agent(t, using('chance', 'Math.random();')).snapshot()).unsafe, /by chance /);
  });

  it('by a release of bson that keeps a number for the machine costs the snapshot', async (t) => {
    const code = { ...using('bson', 'require("./lib/bson/objectid.js");'), 'node_modules/bson/lib/bson/objectid.js': 'Math.random();' };
    assert.match((await new Agent(t, code).snapshot()).unsafe, /by bson /);
  });

  it('while a stack is being formatted does not throw', async (t) => {
    const code = `Error.prepareStackTrace = () => typeof Math.random();
      const { stack } = new Error(), main = () => [stack];`;
    assert.deepEqual(await (await new Agent(t, code).restore()).call({}), ['number']);
  });

  it('is followed only so far in a simulation, which the warning says', async (t) => {
    const code = 'for (let i = 0; i < 20000; i++) Math.random(); const main = () => ({});';
    assert.equal(await warnedOf(t, code), 'index.js:1, any line that called Math.random after the first 10,000 calls');
  });

  it('gives what it gave before', async (t) => {
    const code = `const pair = require('util').promisify(require('crypto').generateKeyPair)('ed25519');
      const main = async () => Object.keys(await pair);`;
    assert.deepEqual(await (await new Agent(t, code).restore()).call({}), ['publicKey', 'privateKey']);
  });
});

describe('a clone', { concurrency: 2 }, () => {
  it("takes its host name's variable from the agent, unless the action has set it", async (t) => {
    for (const [HOSTNAME, expected] of [[os.hostname(), 'fw-1'], ['mine', 'mine']]) {
      const agent = new Agent(t, 'const main = () => [process.env.HOSTNAME, "LD_PRELOAD" in process.env];');
      await agent.snapshot({ env: { HOSTNAME } });
      agent.send({ type: 'resume', body: 'fw-1' });
      assert.deepEqual(await agent.call({}), [expected, false]);
    }
  });

  it('says that it enters main only when it does', async (t) => {
    const agent = await new Agent(t, 'const afterRestore = () => process.exit(1), main = () => ({});').restore();
    agent.start({});
    assert.equal((await agent.close()).entered, undefined);
    const served = await new Agent(t, 'const main = () => ({});').restore();
    await served.call({});
    assert.equal((await served.close()).entered, true);
  });
});
