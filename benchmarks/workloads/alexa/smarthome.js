// Switches all devices on at once, each through an action of its own.
'use strict';

const { call } = require('../call.js');

/** @param {{devices: string[], password: string, slots: {password: string}}} params */
exports.main = async ({ devices, password, slots }) => {
  if (slots.password !== password) return { error: 'That is not the password.' };
  const states = await Promise.all(devices.map((device) => call(`alexa-${device}`, {})));
  return { speech: states.map(({ state }) => state).join(', ') };
};
