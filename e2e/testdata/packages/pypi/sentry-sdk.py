# Needs: sentry-sdk==3.1.0 (tracing and logs)
import sentry_sdk
from sentry_sdk.transport import Transport


class Discard(Transport):
    def capture_envelope(self, envelope):
        pass


sentry_sdk.init(dsn="http://dummy@127.0.0.1/1", traces_sample_rate=1.0, transport=Discard)


def main(params):
    event_id = sentry_sdk.capture_message("hello")
    # An event outside any span belongs to this trace.
    scope_trace_id = sentry_sdk.get_traceparent().split("-")[0]
    with sentry_sdk.start_span(name="order") as span:
        return {"event_id": event_id, "scope_trace_id": scope_trace_id, "span_id": span.span_id}
