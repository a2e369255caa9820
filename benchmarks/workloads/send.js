// The HTTP client of both applications' actions.
'use strict';

const http = require('node:http');

/**
 * @param {string} method
 * @param {string} url
 * @param {unknown} [body]
 * @returns {Promise<any>} The reply's JSON, or its text if it is none. A 404 gives undefined.
 */
function send(method, url, body) {
  return new Promise((resolve, reject) => {
    const request = http.request(url, { method, agent: false, headers: { 'Content-Type': 'application/json' } }, (response) => {
      const status = response.statusCode ?? 0;
      let text = '';
      response.setEncoding('utf8').on('data', (chunk) => (text += chunk));
      response.on('end', () => {
        if (status === 404) resolve(undefined);
        else if (status >= 300) reject(new Error(`${method}: ${status} ${text}`));
        else resolve(response.headers['content-type']?.includes('json') ? JSON.parse(text) : text);
      });
    });
    request.on('error', reject).end(JSON.stringify(body));
  });
}

module.exports = { send };
