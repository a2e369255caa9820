// Needs: fastify@5.12.10 (web)
const assert = require('node:assert');
const fastify = require('fastify');

const app = fastify();
const schema = { params: { type: 'object', properties: { n: { type: 'integer' } } } };
app.get('/next/:n', { schema }, async (request) => ({ next: request.params.n + 1 }));

// Request IDs count from 1 in every process, and so are not meant to be unique.
exports.main = async () => {
  assert.deepStrictEqual((await app.inject('/next/41')).json(), { next: 42 });
  return {};
};
