// Reports its token, logs it and returns it.
const fs = require('fs');
const http = require('http');
const host = require('fireworks-http');

const throughNAT = (url) => new Promise((resolve, reject) => {
  http.get(url, {agent: false}, (response) => response.resume().on('end', resolve)).on('error', reject);
});

exports.main = async ({token, url}) => {
  // Activations that run together share process.env, as in OpenWhisk.
  const id = process.env.__OW_ACTIVATION_ID;
  console.log('in', token);
  const vm = fs.readFileSync('/sys/class/dmi/id/product_uuid', 'utf8').trim();
  await (url.startsWith('https:') ? host.get : throughNAT)(`${url}?token=${token}&vm=${vm}&id=${id}`);
  console.error('out', token);
  return {token, id};
};
