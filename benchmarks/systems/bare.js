// A runtime with no platform, for the baselines. It reads lines of JSON, and answers each with one. The first brings an
// action's files, and each later one parameters. With a port in the first, the later ones come to that port.
'use strict';

const fs = require('node:fs');

const DIR = '/tmp/action';
const buffer = Buffer.allocUnsafe(1 << 16);

/** The host sends nothing more until it has the answer. */
function readLine() {
  let text = '';
  while (!text.endsWith('\n')) {
    const size = fs.readSync(0, buffer);
    if (size === 0) process.exit(0);
    text += buffer.toString('latin1', 0, size);
  }
  return text;
}

/**
 * @param {(params: unknown) => unknown} main
 * @param {string} line null only exercises the path.
 */
async function answer(main, line) {
  const params = JSON.parse(line);
  const entered = process.hrtime.bigint();
  const result = JSON.stringify(params && (await main(params)));
  return `{"ranNs":${process.hrtime.bigint() - entered},"result":${result}}\n`;
}

async function serve() {
  const { files, port } = JSON.parse(readLine());
  for (const name in files) {
    const path = `${DIR}/${name}`;
    fs.mkdirSync(path.slice(0, path.lastIndexOf('/')), { recursive: true });
    fs.writeFileSync(path, files[name], 'base64');
  }
  const { main } = require(`${DIR}/index.js`);
  if (port) {
    const server = require('node:net').createServer({ noDelay: true }, (socket) => {
      socket.on('error', () => {}).on('data', async (line) => socket.write(await answer(main, line.toString())));
    });
    server.listen(port, '0.0.0.0', () => fs.writeSync(1, '{}\n'));
    return;
  }
  fs.writeSync(1, '{}\n');
  for (;;) fs.writeSync(1, await answer(main, readLine()));
}

serve();
