// The six steps of the analysis sequence. Each is deployed as an action of its own, with its name as the entry point.
'use strict';

const { send } = require('../send.js');

/**
 * @typedef {{people: number, base: number, merit: number, net?: number, meritShare?: number}} Role
 * @typedef {{changed: string, roles: Record<string, Role>, total?: number}} Statistics
 */

const KEPT_AFTER_TAX = 0.75;

/** @param {{database: string, id: string}} change */
exports.read = async ({ database, id }) => ({ changed: (await send('GET', `${database}/${id}`))._id });

/** @param {{database: string, changed: string}} params */
exports.gather = async ({ database, changed }) => {
  /** @type {Record<string, Role>} */
  const roles = {};
  for (const { doc } of (await send('GET', `${database}/_all_docs?include_docs=true`)).rows) {
    const role = (roles[doc.role] ??= { people: 0, base: 0, merit: 0 });
    role.people++;
    role.base += doc.base;
    role.merit += doc.merit;
  }
  return { changed, roles };
};

/** @param {Statistics} statistics */
exports.total = (statistics) => ({
  ...statistics,
  total: Object.values(statistics.roles).reduce((sum, role) => sum + role.base + role.merit, 0),
});

/** @param {Statistics} statistics */
exports.net = (statistics) => {
  for (const role of Object.values(statistics.roles)) role.net = (KEPT_AFTER_TAX * (role.base + role.merit)) / role.people;
  return statistics;
};

/** @param {Statistics} statistics */
exports.merit = (statistics) => {
  for (const role of Object.values(statistics.roles)) role.meritShare = role.merit / role.base;
  return statistics;
};

/** @param {Statistics & {database: string}} params */
exports.store = ({ database, ...statistics }) => send('PUT', `${database}/statistics`, statistics);
