# A nightly build on one machine: Prefect, a Dask cluster and an S3 server. See docs/deployment.md.
name: lsa

x-hardened: &hardened
  restart: unless-stopped
  init: true
  stop_grace_period: 90s  # a build gets 30 s to stop before its alert is sent, and the S3 server needs as long
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-lsa: &lsa
  <<: *hardened
  image: lsa-pipeline:local
  pull_policy: never
  env_file: [settings.env]
  networks: [inside]

x-s3-access: &s3-access
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_ACCESS_KEY_ID: ${LSA_S3_USER:?choose a user name for the S3 server}
  AWS_SECRET_ACCESS_KEY: ${LSA_S3_PASSWORD:?choose a password of 8 characters or more}

services:
  s3:
    <<: *hardened
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    entrypoint: [weed]
    # Only the S3 gateway checks credentials, so the other components listen on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=9000
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: ${LSA_S3_USER}
      AWS_SECRET_ACCESS_KEY: ${LSA_S3_PASSWORD}
      WEED_JWT_FILER_SIGNING_KEY: ${LSA_S3_PASSWORD}  # also authenticates the gateway's gRPC port
    volumes: ["seaweedfs:/data"]
    networks: [inside, outside]
    ports: ["127.0.0.1:9000:9000"]

  bucket:
    <<: *lsa
    restart: on-failure  # until the server is up
    command: [python, -c, "import os, s3fs; s3fs.S3FileSystem().makedirs(os.environ['LSA_BUCKET'], exist_ok=True)"]
    environment:
      <<: *s3-access
      AWS_MAX_ATTEMPTS: "10"
    depends_on: [s3]

  prefect:
    <<: *lsa
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_API_AUTH_STRING: ${LSA_PREFECT_LOGIN:?choose user:password for Prefect}
    volumes: ["prefect:/home/lsa"]
    networks: [inside, outside]
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 10s
      start_period: 120s

  scheduler:
    <<: *lsa
    build: {context: .., dockerfile: infra/Dockerfile, args: {ENCODERS: "${LSA_ENCODERS:-}"}}
    command: [dask, scheduler, --port, "8786", --no-dashboard]

  worker:
    <<: *lsa
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 4GB, --no-dashboard]
    environment: *s3-access
    depends_on: [scheduler]
    deploy:
      replicas: 2
      resources:
        limits: {memory: 4g}

  nightly:
    <<: *lsa
    command: [lsa, schedule, /config/space.yaml, --cron, "${LSA_CRON:-0 2 * * *}", --name, nightly, --scheduler, "tcp://scheduler:8786", --update, --gc]
    environment:
      <<: *s3-access
      PREFECT_API_AUTH_STRING: ${LSA_PREFECT_LOGIN}
      LSA_WEBHOOK_URL: ${LSA_WEBHOOK_URL:-}
      LSA_SYNC: ${LSA_SYNC_URL:+true}
      LSA_SYNC_URL: ${LSA_SYNC_URL:-}
    volumes: ["./space.yaml:/config/space.yaml:ro"]
    networks: [inside, outside]  # outside is for alerts and the database
    depends_on:
      bucket: {condition: service_completed_successfully}
      prefect: {condition: service_healthy}
      worker: {condition: service_started}

  web:
    <<: *lsa
    profiles: [web]  # started by name, since it needs a published version
    command: [sh, -c, "exec lsa serve s3://$$LSA_BUCKET/spaces/documents --host 0.0.0.0"]
    environment:
      <<: *s3-access
      LSA_PASSWORD: ${LSA_PASSWORD:-}
      LSA_TOKEN: ${LSA_TOKEN:-}
    volumes: ["web:/home/lsa"]
    networks: [outside]  # which reaches S3, and not Dask
    ports: ["127.0.0.1:8000:8000"]

networks:
  # Whoever reaches Dask's ports can run code there, so Dask is on this network alone.
  inside: {internal: true}
  outside: {}

volumes:
  prefect: {}
  seaweedfs: {}
  web: {}
