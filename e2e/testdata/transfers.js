// Uses each function of the pre-installed module: transfers.js SERVER FOLDER. transfers.py prints the same.
'use strict';

const fs = require('node:fs');
const { download, get, post, put, upload } = require('fireworks-http');

const [server, folder] = process.argv.slice(2);
const file = `${folder}/file`;

async function main() {
  console.log(String(await get(`${server}/a é/../%2F?q=1#part`, { headers: { 'X-Key': 'k' } })));
  console.log(String(await post(server, 'é', { headers: { 'User-Agent': 'mine' } })));
  console.log(String(await put(new URL(server), new Uint8Array())));
  await download(`${server}/large`, file);
  console.log(String(await upload(server, file)));
  console.log(String(await upload(server, file, { method: 'POST' })));
  await get(`${server}/missing`).catch((error) => console.log(`${error.status} ${error.message} ${String(error.body).trim()}`));
  await upload('https://other.test/', file).catch((error) => console.log(`${error.status} ${error.message}`));

  const transfers = [get(`${server}/cut`), get(`${server}/short`), ...['cut', 'short', 'missing'].map((path) => download(`${server}/${path}`, file))];
  console.log(...(await Promise.allSettled(transfers)).map(({ status }) => (status === 'rejected' ? 'failed' : 'succeeded')));
  console.log(...fs.readdirSync(folder), String(fs.statSync(file).size));
}

main();
