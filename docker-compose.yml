# Apache Kafka in KRaft mode and two workers. docs/quick-start.md says how to make the three tokens.
name: hinrec

x-worker: &worker
  build: .
  command: [run, --broker, "kafka:19092", --state, /state]
  init: true
  restart: unless-stopped
  stop_grace_period: 1m
  depends_on:
    kafka:
      condition: service_healthy
  environment:
    HINREC_HTTP_HOST: 0.0.0.0  # inside the container; the ports below are published on loopback only
    HINREC_HTTP_READ_TOKEN: ${HINREC_HTTP_READ_TOKEN:?set it in .env}
    HINREC_HTTP_SEND_TOKEN: ${HINREC_HTTP_SEND_TOKEN:?set it in .env}
    HINREC_HTTP_DASHBOARD_TOKEN: ${HINREC_HTTP_DASHBOARD_TOKEN:?set it in .env}

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,WORKERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,WORKERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,WORKERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: WORKERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      retries: 12

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["state-1:/state"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["state-2:/state"]

volumes:
  kafka:
  state-1:
  state-2:
