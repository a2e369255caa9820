// Needs: ioredis@6.2.0 (database)
const assert = require('node:assert');
const { once } = require('node:events');
const net = require('node:net');
const Redis = require('ioredis');

const redis = new Redis({
  host: '127.0.0.1', port: 16379, protocol: 2, lazyConnect: true, enableReadyCheck: false, disableClientInfo: true,
});

exports.main = async () => {
  const server = net.createServer((socket) => socket.on('data', () => socket.write(':42\r\n')));
  await once(server.listen(16379, '127.0.0.1'), 'listening');
  await redis.connect();
  assert.strictEqual(await redis.incr('visits'), 42);
  redis.disconnect();
  await Promise.all([once(redis, 'end'), once(server.close(), 'close')]);
  return {};
};
