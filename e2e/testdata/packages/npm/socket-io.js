// Needs: socket.io@4.8.4 (web)
const { once } = require('node:events');
const http = require('node:http');
const { Server } = require('socket.io');

const server = http.createServer();
const io = new Server(server);

exports.main = async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const response = await fetch(`http://127.0.0.1:${server.address().port}/socket.io/?EIO=4&transport=polling`);
  const { sid } = JSON.parse((await response.text()).slice(1));
  io.engine.clients[sid].close(true);
  server.close().closeAllConnections();
  await once(server, 'close');
  return { sessionId: sid };
};
