// Needs: stripe@23.4.0 (cloud SDK)
const Stripe = require('stripe');

// The reply to each request is its own idempotency key.
async function reply(_url, { headers }) {
  return Response.json({ id: new Headers(headers).get('Idempotency-Key') });
}

const stripe = new Stripe('dummy', { host: '127.0.0.1', httpClient: Stripe.createFetchHttpClient(reply) });

exports.main = async () => ({ idempotencyKey: (await stripe.customers.create({ name: 'Ada' })).id });
