version: v2
lint:
  use:
    - STANDARD
  # The names in the health and reflection services are fixed by the gRPC standard.
  ignore:
    - grpc
