// Needs: @sentry/node@11.27.0 (tracing and logs)
const Sentry = require('@sentry/node');

Sentry.init({
  dsn: 'http://dummy@127.0.0.1/1',
  tracesSampleRate: 1,
  transport: () => ({ send: async () => ({}), flush: async () => true }),
});

exports.main = async () => {
  const eventId = Sentry.captureMessage('hello');
  // An event outside any span belongs to this trace.
  const scopeTraceId = Sentry.getCurrentScope().getPropagationContext().traceId;
  const { spanId } = Sentry.startSpan({ name: 'order' }, (span) => span.spanContext());
  const { traceId } = Sentry.startNewTrace(() => Sentry.startSpan({ name: 'refund' }, (span) => span.spanContext()));
  await Sentry.flush(30_000);
  return { eventId, scopeTraceId, spanId, traceId };
};
