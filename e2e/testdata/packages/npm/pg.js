// Needs: pg@8.23.1 (database)
const { once } = require('node:events');
const net = require('node:net');
const { Pool } = require('pg');

const pool = new Pool({ host: '127.0.0.1', port: 15432, user: 'shop', password: 'dummy' });

const ASK_FOR_SCRAM = Buffer.from('R\0\0\0\x17\0\0\0\x0aSCRAM-SHA-256\0\0', 'latin1');

// The server hangs up once it has the nonce with which the client begins to log in.
exports.main = async () => {
  let nonce;
  const server = net.createServer((socket) => socket.once('data', () => {
    socket.write(ASK_FOR_SCRAM);
    socket.once('data', (message) => {
      nonce = /,r=(.+)/.exec(message)[1];
      socket.end();
    });
  }));
  await once(server.listen(15432, '127.0.0.1'), 'listening');
  await pool.query('SELECT 1').catch((error) => {
    if (!nonce) throw error;
  });
  await once(server.close(), 'close');
  return { nonce };
};
