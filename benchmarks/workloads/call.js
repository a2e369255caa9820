// How the applications' actions call each other.
'use strict';

const openwhisk = require('openwhisk');

/**
 * @param {string} action Its name without the benchmark's prefix.
 * @param {Record<string, unknown>} params
 * @returns {Promise<any>}
 */
function call(action, params) {
  // Clusters often have a self-signed certificate.
  return openwhisk({ ignore_certs: true }).actions.invoke({ name: `bench-${action}`, blocking: true, result: true, params });
}

module.exports = { call };
