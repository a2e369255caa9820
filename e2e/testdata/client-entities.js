// Drives each kind of entity with OpenWhisk's own client, and fails at the first answer that is wrong.
const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');
const openwhisk = require('openwhisk');

const client = openwhisk();

// One action plays every part, since each new one costs a snapshot.
const action = `function main({ n, by, nested }) {
  console.log('adding', by);
  if (nested) return require('openwhisk')().actions.invoke({ name: nested, params: { n }, blocking: true, result: true });
  return n < 0 ? { error: 'negative' } : { n: Number(n) + by, unit: process.env.UNIT };
}`;

const result = (name, params) => client.actions.invoke({ name, params, blocking: true, result: true });
const status = (request) => request.then(() => 200, (error) => error.statusCode);
const names = (list) => list.map(({ name }) => name).sort();
const annotation = (record, name) => record.annotations.find(({ key }) => key === name).value;

async function record(id) {
  for (let tries = 0; tries < 2000 && await status(client.activations.get(id)) === 404; tries++) await sleep(250);
  return client.activations.get(id);
}

async function actionsAndPackages() {
  const parameters = [{ key: 'by', value: 1 }, { key: 'UNIT', value: 'm', init: true }];
  await client.packages.create({ name: 'sums', package: { parameters } });
  await client.packages.create({
    name: 'tens', package: { binding: { namespace: '_', name: 'sums' }, parameters: [{ key: 'by', value: 10 }] },
  });
  await client.actions.create({
    name: 'sums/add', action, kind: 'nodejs:20', limits: { timeout: 300000 }, annotations: { 'provide-api-key': true },
  });
  // The first call may have to wait for a boot, which can take longer than a blocking call waits.
  const first = await record((await client.actions.invoke({ name: 'sums/add', params: { n: 1 } })).activationId);
  assert.deepEqual(first.response.result, { n: 2, unit: 'm' });
  assert.match((await client.activations.logs(first.activationId)).logs[0], /stdout: adding 1$/);
  assert.equal((await client.activations.result(first.activationId)).status, 'success');

  assert.deepEqual(await result('tens/add', { n: 1 }), { n: 11, unit: 'm' });
  assert.deepEqual(names((await client.packages.get('tens')).actions), ['add']);
  assert.equal(annotation((await client.activations.list({ name: 'tens/add' }))[0], 'binding'), `${first.namespace}/tens`);
  const outer = await record((await client.actions.invoke({ name: 'sums/add', params: { n: 5, nested: 'tens/add' } })).activationId);
  assert.deepEqual(outer.response.result, { n: 15, unit: 'm' });
  assert.equal(await status(result('sums/add', { n: -1 })), 502);
}

async function sequencesAndWebActions() {
  const annotations = { 'web-export': true, 'require-whisk-auth': 'sesame' };
  await client.actions.create({ name: 'both', sequence: ['/_/sums/add', '/_/tens/add'], annotations });
  const whole = await client.actions.invoke({ name: 'both', params: { n: 100 }, blocking: true });
  assert.equal(whole.response.result.n, 111);
  const first = await client.activations.get(whole.logs[0]);
  assert.deepEqual([first.cause, annotation(first, 'causedBy'), first.response.result.n], [whole.activationId, 'sequence', 101]);
  assert.equal(await status(client.actions.update({ name: 'both', sequence: ['/_/both'] })), 400);

  const url = `${process.env.__OW_API_HOST}/api/v1/web/${whole.namespace}/default/both.json?n=20`;
  assert.equal((await fetch(url)).status, 401);
  assert.deepEqual(await (await fetch(url, { headers: { 'X-Require-Whisk-Auth': 'sesame' } })).json(), { n: 31, unit: 'm' });
}

async function triggersAndRules() {
  await client.triggers.create({ name: 'tick', trigger: { parameters: [{ key: 'n', value: 1000 }] } });
  await client.rules.create({ name: 'onTick', trigger: 'tick', action: 'both' });
  const fired = await client.activations.get((await client.triggers.invoke({ name: 'tick' })).activationId);
  assert.equal((await record(JSON.parse(fired.logs[0]).activationId)).response.result.n, 1011);
  await client.rules.disable({ name: 'onTick' });
  assert.equal((await client.rules.get('onTick')).status, 'inactive');
  assert.equal((await client.triggers.invoke({ name: 'tick' })).activationId, undefined);
}

async function routesAndFeeds() {
  const routes = async () => (await client.routes.list()).apis.map(({ value }) => Object.keys(value.apidoc.paths));
  await client.routes.create({ basepath: '/sums', relpath: '/both/{n}', operation: 'GET', action: 'both', responsetype: 'http' });
  assert.deepEqual(await routes(), [['/both/{n}']]);
  await client.routes.delete({ basepath: '/sums' });
  assert.deepEqual(await routes(), []);

  const feed = { name: '/whisk.system/alarms/alarm', trigger: 'tick' };
  await client.feeds.create({ ...feed, params: { cron: '0 0 1 1 *' } });
  assert.equal((await client.feeds.get(feed)).response.result.config.cron, '0 0 1 1 *');
  await client.feeds.delete(feed);
  assert.equal(await status(client.feeds.create({ ...feed, name: '/whisk.system/cloudant/changes' })), 501);
}

async function listsAndDeletion() {
  const lists = () => Promise.all(['rules', 'triggers', 'actions', 'packages'].map((kind) => client[kind].list().then(names)));
  assert.deepEqual(await lists(), [['onTick'], ['tick'], ['add', 'both'], ['sums', 'tens']]);
  assert.equal(await status(client.packages.delete('sums')), 409);
  await client.rules.delete('onTick');
  await client.triggers.delete('tick');
  await client.actions.delete(['both', 'sums/add']);
  await client.packages.delete(['tens', 'sums']);
  assert.deepEqual(await lists(), [[], [], [], []]);
}

async function main() {
  await actionsAndPackages();
  await sequencesAndWebActions();
  await triggersAndRules();
  await routesAndFeeds();
  await listsAndDeletion();
  console.log(JSON.stringify(await client.namespaces.list()));
}

main();
