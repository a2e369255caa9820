'use strict';

const { call } = require('../call.js');

/** @param {{id: number, role: string, base: number, merit: number}} person */
exports.main = ({ id, role, base, merit }) => call('wages-write', { doc: { _id: `id${id}`, role, base, merit } });
