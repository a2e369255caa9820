// Needs: koa@3.3.0 (web)
const assert = require('node:assert');
const { once } = require('node:events');
const Koa = require('koa');

const app = new Koa();
app.use((context) => {
  context.set('Connection', 'close');
  context.body = { hello: context.query.name };
});

exports.main = async () => {
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  const response = await fetch(`http://127.0.0.1:${server.address().port}/?name=Ada`);
  assert.deepStrictEqual(await response.json(), { hello: 'Ada' });
  await once(server.close(), 'close');
  return {};
};
