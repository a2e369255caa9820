'use strict';

const { send } = require('../send.js');

/** @param {{database: string, doc: object}} params */
exports.main = ({ database, doc }) => send('POST', database, doc);
