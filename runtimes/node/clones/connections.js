// The sockets that an action opens before its snapshot. The agent resets those to the outside, and each clone tells
// their owners before the afterRestore hook runs, so that a pool has dropped its dead connections by then.
'use strict';

const { Socket } = require('node:net');
const { warn } = require('../logs.js');
const { Living } = require('./living.js');

const { setImmediate } = globalThis;
/** @type {any} */
const prototype = Socket.prototype;
const { connect } = prototype;

/** @type {Living<Socket> | null} */
let opened = null;

/** @type {(this: Socket, ...args: unknown[]) => Socket} */
function notingConnect(...args) {
  opened?.add(this);
  return connect.apply(this, args);
}

function watch() {
  opened = new Living();
  prototype.connect = notingConnect;
}

/** Those that the agent would reset now. */
function outside() {
  return (opened?.all() ?? []).filter(({ destroyed, remoteAddress: peer, localAddress }) => {
    return !destroyed && peer && peer !== localAddress && !/^(::ffff:)?127\./.test(peer);
  });
}

/** How many bytes those have carried. */
const traffic = () => outside().reduce((sum, socket) => sum + socket.bytesRead + socket.bytesWritten, 0);

/** Stops watching, and returns the sockets that a clone has to give up. */
function close() {
  const sockets = outside();
  opened = null;
  if (prototype.connect === notingConnect) prototype.connect = connect;
  return sockets;
}

/**
 * Ends the sockets as the reset would have. An idle connection often has nobody to hear its error, which would end the
 * process, so for the moment that this takes an uncaught error is only logged.
 * @param {Socket[]} sockets
 */
async function giveUp(sockets) {
  const forgive = (/** @type {any} */ error) => warn(`a connection from before the snapshot has ended: ${error?.message}`);
  process.on('uncaughtException', forgive);
  const closed = sockets.map((socket) => new Promise((resolve) => socket.prependOnceListener('close', resolve)));
  for (const socket of sockets) socket.destroy(Object.assign(new Error('read ECONNABORTED'), { code: 'ECONNABORTED', syscall: 'read' }));
  await Promise.all(closed);
  // TLS on top of such a socket reports a turn later.
  setImmediate(() => setImmediate(() => process.off('uncaughtException', forgive)));
}

module.exports = { watch, traffic, close, giveUp };
