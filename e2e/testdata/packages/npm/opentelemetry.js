// Needs: @opentelemetry/sdk-trace-base@2.12.2 (tracing and logs)
const { BasicTracerProvider, BatchSpanProcessor, InMemorySpanExporter } = require('@opentelemetry/sdk-trace-base');

const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(new InMemorySpanExporter())] });
const tracer = provider.getTracer('shop');

exports.main = async () => {
  const span = tracer.startSpan('order');
  span.end();
  await provider.forceFlush();
  const { traceId, spanId } = span.spanContext();
  return { traceId, spanId };
};
