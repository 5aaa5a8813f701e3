version: v2
lint:
  use:
    - STANDARD
  # The health service's names are fixed by the gRPC standard.
  ignore:
    - grpc/health/v1/health.proto
