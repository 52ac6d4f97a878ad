"""An OTLP receiver on loopback, which decodes with OpenTelemetry's own protobuf definitions."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.loopback import LoopbackServer

PROTOBUF = "application/x-protobuf"


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


class OtlpReceiver(LoopbackServer):
    """It gives the answers in `script` first, and keeps nothing of those requests."""

    def __init__(self):
        super().__init__()
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url}
        self.script, self.requests, self.resources, self.spans = [], [], [], []

    def answer(self, request):
        self.requests.append(request)
        if self.script:
            return self.script.pop(0)
        if (request.path, request.headers["Content-Type"]) != ("/v1/traces", PROTOBUF):
            return 404, "text/plain", b"Not found"
        for each in ExportTraceServiceRequest.FromString(request.content).resource_spans:
            self.resources.append(attributes(each.resource))
            self.spans += [span for scope in each.scope_spans for span in scope.spans]
        return 200, PROTOBUF, b""
