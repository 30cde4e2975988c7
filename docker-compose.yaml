# Airflow with Celery workers, on one machine. `make cluster` writes .env and starts it.
# docs/cluster.md is its manual.

x-settings: &settings
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__API__BASE_URL: http://127.0.0.1:${CLUSTER_PORT:-8080}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make cluster}@redis:6379/0
  # With results in PostgreSQL, every worker would need its password and its connections.
  AIRFLOW__CELERY__RESULT_BACKEND: redis://:${REDIS_PASSWORD:?run make cluster}@redis:6379/1
  # The API server may answer slowly while every core is tokenizing.
  AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "15"
  # Redis hands a task out again once it has run this long. Here that is 30 days.
  AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: "2592000"

# Workers have none of these: they reach Airflow through the API server.
x-control: &control
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run make cluster}@postgres:5432/airflow
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make cluster}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?run make cluster}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make cluster}
  AIRFLOW__API_AUTH__JWT_ISSUER: corpusops
  # The one that has passwords fit for use, and can keep a user to certain DAGs.
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__API__INSTANCE_NAME: corpusops
  # Runs build UTC days, so the backfill dialog should offer those.
  AIRFLOW__CORPUSOPS__UTC_UI: "true"
  # The workers' slots and the recipes set the limit, so that added workers are used.
  AIRFLOW__CORE__PARALLELISM: "1024"
  AIRFLOW__CORE__DEFAULT_POOL_TASK_SLOT_COUNT: "1024"
  # A task may wait for a slot behind long ones. By default it is taken for lost in ten minutes.
  AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT: "7200"
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: ${CLUSTER_DEAD_AFTER:-60}
  AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL: "30"

# Those with no value are passed on from .env or the shell, if they are set there.
x-storage: &storage
  CLOUDSDK_CONFIG: /run/gcloud
  STORAGE_EMULATOR_HOST:
  HF_TOKEN:
  HF_ENDPOINT:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:
  FSSPEC_S3_ANON:

x-airflow: &airflow
  build: .
  init: true
  restart: unless-stopped
  user: ${CLUSTER_USER:?run make cluster}
  # The folders lie to each other as they do outside, so a recipe's relative paths hold in both.
  volumes:
    - ./dags:/opt/project/dags:ro
    - ./plugins:/opt/project/plugins:ro
    - ${CLUSTER_SHARDS:-./shards}:/opt/project/shards:ro
    - ./demo:/opt/project/demo
    - ./datasets:/opt/project/datasets
    # Google's client passes over /dev/null, and goes on to the machine's own service account.
    - ${CLUSTER_GOOGLE_KEY:-/dev/null}:/run/gcloud/application_default_credentials.json:ro
    # Shared, since a worker's own log server would die with it.
    - logs:/var/log/airflow
    - hub:/var/cache/huggingface

x-often: &often
  interval: 10s
  timeout: 20s
  retries: 6
  start_period: 120s

# `airflow jobs check` would import Airflow, at seconds of a core for each check.
x-is-healthy: &is-healthy |
  import json, sys, urllib.request
  report = json.load(urllib.request.urlopen("http://api-server:8080/api/v2/monitor/health"))
  sys.exit(report[sys.argv[1]]["status"] != "healthy")

services:
  postgres:
    image: postgres:15.14-bookworm
    restart: unless-stopped
    command: [postgres, -c, listen_addresses=0.0.0.0, -c, port=5432]
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make cluster}
      POSTGRES_DB: airflow
      PGDATA: /var/lib/postgresql/data
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *often
      # Over TCP, because the server that sets up a new database answers on the Unix socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, airflow]

  redis:
    image: redis:7.2.11-bookworm
    restart: unless-stopped
    command: >-
      redis-server --bind 0.0.0.0 --port 6379 --dir /data --appendonly yes
      --requirepass ${REDIS_PASSWORD:?run make cluster}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make cluster}
    volumes:
      - redis:/data
    healthcheck:
      <<: *often
      test: [CMD, redis-cli, -e, -h, 127.0.0.1, -p, "6379", ping]

  # Runs at every start, and leaves alone whatever is there already.
  init:
    <<: *airflow
    restart: "no"
    command:
      - sh
      - -ec
      - |
        airflow db migrate
        printf '%s\n' "$$ADMIN_PASSWORD" "$$ADMIN_PASSWORD" | airflow users create --role Admin \
          --username admin --firstname Admin --lastname User --email admin@example.com
        test -e demo/dags/recipes/demo.yaml || corpusops init demo
    environment:
      <<: [*settings, *control]
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run make cluster}
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: airflow api-server --host 0.0.0.0 --port 8080
    environment:
      # The Corpus tab reads the datasets.
      <<: [*settings, *control, *storage]
    ports:
      - 127.0.0.1:${CLUSTER_PORT:-8080}:8080
    depends_on:
      init: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, *is-healthy, metadatabase]

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    environment:
      <<: [*settings, *control]
    depends_on:
      init: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, *is-healthy, scheduler]

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    environment:
      # The callback of a failed run runs here, and writes to the output.
      <<: [*settings, *control, *storage]
    depends_on:
      init: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, *is-healthy, dag_processor]

  worker:
    <<: *airflow
    command:
      - sh
      - -c
      - exec airflow celery worker --skip-serve-logs --celery-hostname "celery@$$HOSTNAME"
    environment:
      <<: [*settings, *storage]
      # A task keeps one core busy.
      AIRFLOW__CELERY__WORKER_CONCURRENCY: ${CLUSTER_SLOTS:?run make cluster}
    deploy:
      replicas: ${CLUSTER_WORKERS:-2}
    depends_on:
      api-server: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *often
      interval: 30s
      test:
        - CMD-SHELL
        - >-
          CELERY_BROKER_URL="$$AIRFLOW__CELERY__BROKER_URL"
          celery inspect ping --timeout 5 --destination "celery@$$HOSTNAME"

volumes:
  postgres:
  redis:
  logs:
  hub:
