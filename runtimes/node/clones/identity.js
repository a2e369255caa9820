// What tells one machine from another: the host name's variable, and the hardware address that ID makers read.
'use strict';

const os = require('node:os');
const draws = require('./draws.js');

const { hostname, networkInterfaces } = os;
// The first is a prime. The second marks an address that no maker of hardware has assigned.
const [ADDRESSES, LOCAL] = [2n ** 40n - 87n, 0x02n << 40n];

let renewsVariable = false;

/** All guests' network cards have one address, so the action is shown one that follows from the host name. */
function install() {
  os.networkInterfaces = () => {
    const number = LOCAL | BigInt(`0x${Buffer.from(hostname()).toString('hex')}`) % ADDRESSES;
    const mac = number.toString(16).padStart(12, '0').replace(/..\B/g, '$&:');
    const interfaces = networkInterfaces();
    for (const address of interfaces.eth0 ?? []) address.mac = mac;
    return interfaces;
  };
  draws.trace(os, 'networkInterfaces');
}

function beforeSnapshot() {
  // An action that has set the variable means it.
  renewsVariable = process.env.HOSTNAME === hostname();
}

/** @param {string} name the clone's host name */
function assume(name) {
  if (renewsVariable) process.env.HOSTNAME = name;
}

module.exports = { install, beforeSnapshot, assume };
