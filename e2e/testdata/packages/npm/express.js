// Needs: express@5.3.0 express-session@1.19.0 (web)
const { once } = require('node:events');
const express = require('express');
const session = require('express-session');

const app = express();
app.use(session({ secret: 'dummy', resave: false, saveUninitialized: true }));
app.get('/', (request, response) => response.set('Connection', 'close').json({ sessionId: request.sessionID }));

exports.main = async () => {
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  const values = await (await fetch(`http://127.0.0.1:${server.address().port}/`)).json();
  await once(server.close(), 'close');
  return values;
};
