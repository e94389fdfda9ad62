# deploy/make-certs deploy/certs
# export BIGALIGN_UID=$(id -u)
# docker compose -f deploy/compose.yaml up --build --detach
# docker compose -f deploy/compose.yaml run --rm client align s3://... s3://... -o s3://...
#
# No port is published: the client runs inside the cluster's network.

x-process: &process
  image: bigalign:0.3.0
  pull_policy: never  # The scheduler's service builds it.
  user: "${BIGALIGN_UID:-1000}"  # The owner of the certificates.
  working_dir: /tmp
  volumes:
    - ./certs:/certs:ro
  environment:
    HOME: /tmp
    DASK_SCHEDULER_ADDRESS: tls://scheduler:8786
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
    DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /certs/ca.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /certs/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /certs/key.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /certs/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /certs/key.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /certs/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /certs/key.pem
    # Dask samples each process for a dashboard, which is off here. That takes 2 to 3% of a core in
    # every worker, nanny and scheduler, and all of them share this host.
    DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL: 500ms
    DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED: "False"
    # Passed on from your shell, where set.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:

services:
  scheduler:
    <<: *process
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
  worker:
    <<: *process
    command: dask worker --protocol tls --nthreads 1 --memory-limit 2GB --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    deploy:
      replicas: 2
  client:
    <<: *process
    entrypoint: bigalign
    profiles: [client]
    depends_on: [scheduler]
