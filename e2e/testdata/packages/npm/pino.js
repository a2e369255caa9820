// Needs: pino@10.4.0 (tracing and logs)
const assert = require('node:assert');
const pino = require('pino');

let written;
const logger = pino({ redact: ['card'] }, { write: (line) => (written = JSON.parse(line)) });

exports.main = () => {
  logger.child({ order: 7 }).info({ card: '1234' }, 'paid %d', 12);
  assert.deepStrictEqual([written.order, written.card, written.msg], [7, '[Redacted]', 'paid 12']);
  return {};
};
