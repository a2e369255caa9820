const { lookup } = require('dns/promises');
const { readFileSync } = require('fs');
const os = require('os');

const atLoad = os.hostname();

exports.main = async () => ({
  names: [os.hostname(), process.env.HOSTNAME, readFileSync('/etc/hostname', 'utf8').trim()],
  addresses: [(await lookup(os.hostname())).address, (await lookup(atLoad)).address],
  unique: { 'hardware address': os.networkInterfaces().eth0[0].mac },
});
