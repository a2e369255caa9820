// The insert chain's first action: it checks a record.
'use strict';

const { call } = require('../call.js');

/** @param {{id: number, role: string, base: number, merit: number}} person */
exports.main = (person) => {
  const valid = [person.id, person.base, person.merit].every(Number.isInteger) && typeof person.role === 'string';
  return valid ? call('wages-format', person) : { error: 'A record needs an id, a role, a base and a merit.' };
};
