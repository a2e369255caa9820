// Reports what one of several clones sees, and waits at the test's server until all of them are running.
const fs = require('fs');
const http = require('http');

fs.writeFileSync('/tmp/from-load', 'written at load');

const ask = (host, method, path, headers) => new Promise((resolve, reject) => {
  http.request(`http://${host}${path}`, { method, headers, agent: false }, async (response) => {
    resolve((await response.toArray()).join(''));
  }).on('error', reject).end();
});

exports.main = async (params) => {
  const token = await ask(params.mmds, 'PUT', '/latest/api/token', { 'X-metadata-token-ttl-seconds': '60' });
  const vm = await ask(params.mmds, 'GET', '/id', { 'X-metadata-token': token });
  fs.writeFileSync(`/tmp/${params.name}`, '');
  fs.writeFileSync(params.name, '');
  const seenAs = await ask(params.server, 'GET', params.path, {});
  return {
    vm,
    name: params.name,
    seenAs,
    fromLoad: fs.readFileSync('/tmp/from-load', 'utf8'),
    tmp: fs.readdirSync('/tmp').sort(),
    cwd: fs.readdirSync('.').filter((name) => name.startsWith('secret')),
  };
};
