// Needs: ws@8.23.4 (web)
const { once } = require('node:events');
const http = require('node:http');
const { WebSocket, WebSocketServer } = require('ws');

const server = http.createServer();
const sockets = new WebSocketServer({ server });

exports.main = async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = new WebSocket(`ws://127.0.0.1:${server.address().port}/`);
  const [[, request]] = await Promise.all([once(sockets, 'connection'), once(client, 'open')]);
  // An empty message is two fixed bytes and a random mask of four.
  let masks = '';
  request.socket.prependListener('data', (bytes) => (masks += bytes.toString('hex')));
  for (let i = 0; i < 4; i++) client.send('');
  client.close();
  await once(client, 'close');
  await once(server.close(), 'close');
  return { key: request.headers['sec-websocket-key'], masks };
};
