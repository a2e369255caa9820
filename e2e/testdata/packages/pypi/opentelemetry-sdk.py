# Needs: opentelemetry-sdk==1.46.2 (tracing and logs)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(InMemorySpanExporter()))
tracer = provider.get_tracer("shop")


def main(params):
    with tracer.start_as_current_span("order") as span:
        context = span.get_span_context()
    assert provider.force_flush()
    return {
        "trace_id": f"{context.trace_id:032x}",
        "span_id": f"{context.span_id:016x}",
        "instance_id": span.resource.attributes["service.instance.id"],
    }
