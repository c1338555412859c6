# A Ray head, workers, and MLflow on PostgreSQL. docs/cluster.md shows how to use it.
name: scenesweep

x-image: &image
  image: scenesweep:0.1.0
  # The head builds it. An image of this name in a registry would be someone else's.
  pull_policy: never
  init: true
  restart: unless-stopped

x-ray: &ray
  <<: *image
  # Docker's 64 MB would push Ray's object store onto the disk.
  shm_size: 2gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set it to the output of openssl rand -hex 32}
  volumes:
    - workspace:/workspace
    - ${SCENESWEEP_DATA:?Set it to the folder that holds your corpora}:/data:ro

x-worker: &worker
  <<: *ray
  command: [scenesweep, node, worker, "head:6379"]
  depends_on:
    head: {condition: service_healthy}
  healthcheck: &ray-health
    test: [CMD, ray, health-check, "--address=head:6379"]
    interval: 15s
    timeout: 15s
    retries: 8

services:
  head:
    <<: *ray
    # Only one service may build a tag, since Compose builds services in parallel.
    build: {context: .., dockerfile: docker/Dockerfile}
    hostname: head
    command: [scenesweep, node, head, --num-cpus=0, --num-gpus=0, --dashboard-host=0.0.0.0]
    ports: ["127.0.0.1:8265:8265"]
    healthcheck: *ray-health

  # Each takes every GPU that it is given. To run several on one host, give each its own with device_ids.
  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  cpu-worker:
    <<: *worker
    profiles: [cpu]

  mlflow:
    <<: *image
    command:
      - mlflow
      - server
      - --backend-store-uri=postgresql+psycopg://mlflow@postgres/mlflow
      - --artifacts-destination=artifacts
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set it to the output of openssl rand -hex 32}
    volumes: ["artifacts:/workspace"]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://localhost:5000/health')"]
      interval: 10s
      timeout: 10s
      retries: 12

  postgres:
    image: postgres:15.12-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it to the output of openssl rand -hex 32}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=localhost, --username=mlflow]
      interval: 5s
      retries: 12

volumes:
  workspace:
  artifacts:
  postgres:
