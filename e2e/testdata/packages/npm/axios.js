// Needs: axios@1.23.0 (web)
const { once } = require('node:events');
const http = require('node:http');
const axios = require('axios');

const client = axios.create({ proxy: false, headers: { Connection: 'close' } });

exports.main = async () => {
  const server = http.createServer((request, response) => {
    request.resume().on('end', () => response.end(request.headers['content-type'].split('boundary=')[1]));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}/`;
  const form = new FormData();
  form.append('item', 'tea');
  const values = { formBoundary: (await client.post(url, form)).data, objectBoundary: (await client.postForm(url, { item: 'tea' })).data };
  await once(server.close(), 'close');
  return values;
};
