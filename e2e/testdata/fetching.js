// Times one download as a VM's first act: through the host, or with the standard library over the tap and NAT.
'use strict';

const fs = require('node:fs');
const https = require('node:https');
const { pipeline } = require('node:stream/promises');
const { createSecureContext } = require('node:tls');
const host = require('fireworks-http');

// The NAT side has its best case: one authority, read before the snapshot.
const secureContext = createSecureContext({ ca: process.env.CERTIFICATE });
const open = (url) => new Promise((resolve, reject) => https.get(url, { secureContext }, resolve).on('error', reject));

async function toBytes(url, throughHost) {
  if (throughHost) return (await host.get(url)).length;
  const response = await open(url);
  let size = 0;
  return new Promise((resolve) => response.on('data', (chunk) => (size += chunk.length)).on('end', () => resolve(size)));
}

async function download(url, throughHost) {
  if (throughHost) await host.download(url, '/tmp/file');
  else await pipeline(await open(url), fs.createWriteStream('/tmp/file', { highWaterMark: 1 << 20 }));
  return fs.statSync('/tmp/file').size;
}

exports.main = async ({ url, throughHost, toFile }) => {
  const began = performance.now();
  const size = await (toFile ? download : toBytes)(url, throughHost);
  return { ms: performance.now() - began, size };
};
