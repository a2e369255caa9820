'use strict';

const { send } = require('../send.js');

/** @param {{url: string}} params */
exports.main = async ({ url }) => ({ state: await send('POST', url, { req_switch: 'ON' }) });
