// The frames of docs/guest-protocol.md: blocking on the control descriptor, event-driven on the activations one.
'use strict';

const { readSync, writeSync } = require('node:fs');
const { Socket } = require('node:net');

// Saved before any action can replace them.
const { parse, stringify } = JSON;
// Unlike process.exit, this runs none of the action's listeners.
const { reallyExit: exit } = /** @type {any} */ (process);

const CONTROL = 3;
const ACTIVATIONS = 4;
const PREFIX = 8;

/** @typedef {{type: string, [field: string]: any}} Header */

/**
 * @param {Header} header
 * @param {string | Buffer} body
 */
function encode(header, body = '') {
  const text = stringify(header);
  const headerBytes = Buffer.byteLength(text);
  const bodyBytes = Buffer.byteLength(body);
  const frame = Buffer.allocUnsafe(PREFIX + headerBytes + bodyBytes);
  frame.writeUInt32BE(headerBytes, 0);
  frame.writeUInt32BE(bodyBytes, 4);
  frame.write(text, PREFIX);
  if (typeof body === 'string') frame.write(body, PREFIX + headerBytes);
  else body.copy(frame, PREFIX + headerBytes);
  return frame;
}

/**
 * Returns a function that takes a stream's bytes in pieces of any size. It keeps no reference to a piece.
 * @param {(header: Header, body: string) => void} onFrame
 * @returns {(piece: Buffer, length: number) => void}
 */
function decoder(onFrame) {
  const prefix = Buffer.alloc(PREFIX);
  let target = prefix;
  let filled = 0;
  return (piece, length) => {
    for (let at = 0; at < length; ) {
      const copied = piece.copy(target, filled, at, length);
      at += copied;
      filled += copied;
      if (filled < target.length) return;
      const full = target;
      const headerBytes = prefix.readUInt32BE(0);
      filled = 0;
      if (full === prefix) {
        target = Buffer.allocUnsafe(headerBytes + prefix.readUInt32BE(4));
      } else {
        target = prefix;
        onFrame(parse(full.toString('utf8', 0, headerBytes)), full.toString('utf8', headerBytes));
      }
    }
  };
}

/**
 * @param {Header} header
 * @param {string} [body]
 */
function sendControl(header, body) {
  const frame = encode(header, body);
  for (let at = 0; at < frame.length; ) at += writeSync(CONTROL, frame, at);
}

/** @type {Header[]} */
const received = [];
const controlPiece = Buffer.alloc(65536);
const decodeControl = decoder((header) => received.push(header));

/**
 * Blocks the whole thread, so that no timer or callback runs while a snapshot is taken.
 * @returns {Header}
 */
function receiveControl() {
  while (received.length === 0) {
    const length = readSync(CONTROL, controlPiece, 0, controlPiece.length, null);
    if (length === 0) exit(0);
    decodeControl(controlPiece, length);
  }
  return /** @type {Header} */ (received.shift());
}

/**
 * Opens the activations descriptor, which keeps the process alive until the agent closes it.
 * @param {(header: Header, body: string) => void} onFrame
 * @returns {(header: Header, body?: string | Buffer) => void} sends a frame
 */
function openActivations(onFrame) {
  const buffer = Buffer.alloc(65536);
  const decode = decoder(onFrame);
  // onread goes around the stream machinery, which would otherwise stand between a restore and main.
  const onread = { buffer, callback: (/** @type {number} */ length) => decode(buffer, length) };
  const socket = new Socket(/** @type {import('node:net').SocketConstructorOpts} */ ({ fd: ACTIVATIONS, onread }));
  socket.on('end', () => exit(0));
  // Sends nothing, and has Node.js compile the code that will.
  socket.write(Buffer.alloc(0));
  return (header, body) => void socket.write(encode(header, body));
}

module.exports = { encode, decoder, sendControl, receiveControl, openActivations };
