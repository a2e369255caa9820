// The frames of docs/guest-protocol.md: blocking on the control descriptor, event-driven on the activations one.
'use strict';

const { readSync, writeSync } = require('node:fs');
const { Socket } = require('node:net');

// Saved before any action can replace them.
const { parse, stringify } = JSON;
const { floor } = Math;
// Unlike process.exit, this runs none of the action's listeners.
const { reallyExit: exit } = /** @type {any} */ (process);

const CONTROL = 3;
const ACTIVATIONS = 4;
const PREFIX = 32;
const [BODY_BYTES_AT, ID_AT, NS_AT, TYPE_AT] = [4, 8, 12, 20];
const WORD = 2 ** 32;

/**
 * `fields` is the frame's JSON header. The rest is in its prefix.
 * @typedef {{type: string, id?: number, ns?: number, fields?: Record<string, any>}} Header
 */

/**
 * @param {Header} header
 * @param {string | Buffer} body
 */
function encode({ type, id = 0, ns = 0, fields }, body = '') {
  const text = fields ? stringify(fields) : '';
  const headerBytes = Buffer.byteLength(text);
  const bodyBytes = Buffer.byteLength(body);
  const frame = Buffer.allocUnsafe(PREFIX + headerBytes + bodyBytes);
  frame.writeUInt32BE(headerBytes, 0);
  frame.writeUInt32BE(bodyBytes, BODY_BYTES_AT);
  frame.writeUInt32BE(id, ID_AT);
  frame.writeUInt32BE(floor(ns / WORD), NS_AT);
  frame.writeUInt32BE(ns >>> 0, NS_AT + 4);
  for (let at = TYPE_AT + frame.write(type, TYPE_AT); at < PREFIX; at++) frame[at] = 0;
  frame.write(text, PREFIX);
  if (typeof body === 'string') frame.write(body, PREFIX + headerBytes);
  else body.copy(frame, PREFIX + headerBytes);
  return frame;
}

/**
 * @param {Buffer} prefix
 * @param {string} text
 * @returns {Header}
 */
function headerOf(prefix, text) {
  let end = TYPE_AT;
  while (end < PREFIX && prefix[end] !== 0) end++;
  const ns = prefix.readUInt32BE(NS_AT) * WORD + prefix.readUInt32BE(NS_AT + 4);
  return { type: prefix.toString('utf8', TYPE_AT, end), id: prefix.readUInt32BE(ID_AT), ns, fields: text ? parse(text) : undefined };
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
      const headerBytes = prefix.readUInt32BE(0);
      filled = 0;
      if (target === prefix) {
        target = Buffer.allocUnsafe(headerBytes + prefix.readUInt32BE(BODY_BYTES_AT));
        if (target.length > 0) continue;
      }
      const full = target;
      target = prefix;
      onFrame(headerOf(prefix, full.toString('utf8', 0, headerBytes)), full.toString('utf8', headerBytes));
    }
  };
}

/**
 * @param {string} type
 * @param {Header['fields']} [fields]
 * @param {string} [body]
 */
function sendControl(type, fields, body) {
  const frame = encode({ type, fields }, body);
  for (let at = 0; at < frame.length; ) at += writeSync(CONTROL, frame, at);
}

/**
 * Encodes a frame with no content now, so that a clone only has to write it.
 * @param {string} type
 * @returns {() => void} sends it
 */
function prepareControl(type) {
  return /** @type {(fd: number, frame: Buffer) => number} */ (writeSync).bind(null, CONTROL, encode({ type }));
}

/** @type {[Header, string][]} */
const received = [];
const controlPiece = Buffer.alloc(65536);
const decodeControl = decoder((header, body) => received.push([header, body]));

/**
 * Blocks the whole thread, so that no timer or callback runs while a snapshot is taken.
 * @returns {[Header, string]} the next frame's header and body
 */
function receiveControl() {
  while (received.length === 0) {
    const length = readSync(CONTROL, controlPiece, 0, controlPiece.length, null);
    if (length === 0) exit(0);
    decodeControl(controlPiece, length);
  }
  return /** @type {[Header, string]} */ (received.shift());
}

/**
 * Goes around the stream machinery, as reading does.
 * @param {Buffer} frame
 */
function writeWhatFits(frame) {
  try {
    return writeSync(ACTIVATIONS, frame);
  } catch {
    // The socket is full, or else broken, which it reports itself.
    return 0;
  }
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
  return (header, body) => {
    const frame = encode(header, body);
    const written = socket.writableLength === 0 ? writeWhatFits(frame) : 0;
    if (written < frame.length) socket.write(frame.subarray(written));
  };
}

module.exports = { encode, decoder, sendControl, prepareControl, receiveControl, openActivations };
