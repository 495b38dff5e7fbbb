# Three nodes with TLS on every listener, logins and ACLs. From the repository's root:
#   docker compose -f docker/compose.secure.yaml up --build --wait
#   docker compose -f docker/compose.secure.yaml run --rm -T secrets cat admin/client.properties >admin.properties
#   ottla cluster health --command-config admin.properties
name: ottla-secure

x-node: &node
  image: ottla
  pull_policy: never # It is built here. An image of that name in a registry is not ours.
  restart: unless-stopped
  stop_grace_period: 1m # To hand over its partitions, and flush every log.
  command: [serve, /etc/kafka/secrets/server.properties] # It names the first user.
  depends_on:
    secrets:
      condition: service_completed_successfully
  healthcheck:
    test: [CMD, python, -m, ottla.docker.healthcheck]
    interval: 5s
    timeout: 10s
    start_period: 2m

x-settings: &settings
  CLUSTER_ID: ${OTTLA_CLUSTER_ID:-5L6g3nShT-eMCtK--X86sw}
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@ottla-1:9093,2@ottla-2:9093,3@ottla-3:9093
  KAFKA_LISTENERS: CLIENTS://:9092,CONTROLLER://:9093,PEERS://:9094,HOST://:19092
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CLIENTS:SASL_SSL,HOST:SASL_SSL,CONTROLLER:SSL,PEERS:SSL
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: PEERS
  KAFKA_SSL_KEYSTORE_FILENAME: node.pem
  KAFKA_SSL_TRUSTSTORE_FILENAME: ca.pem
  KAFKA_SSL_CLIENT_AUTH: required # Of the SSL listeners. On the others, clients log in.
  KAFKA_SASL_ENABLED_MECHANISMS: SCRAM-SHA-256,SCRAM-SHA-512
  KAFKA_AUTHORIZER_CLASS_NAME: org.apache.kafka.metadata.authorizer.StandardAuthorizer
  KAFKA_SUPER_USERS: User:admin;User:CN=ottla-1;User:CN=ottla-2;User:CN=ottla-3
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2
  KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

services:
  # Runs before the nodes, and ends. Each node sees only its own key.
  secrets:
    image: ottla
    pull_policy: never
    build: # For the nodes too.
      context: ..
      dockerfile: docker/Dockerfile
    user: root # A new volume is root's.
    network_mode: none
    working_dir: /secrets
    entrypoint: []
    command: [sh, /make-secrets.sh, /secrets, ottla-1, ottla-2, ottla-3]
    healthcheck:
      disable: true
    volumes:
      - ./make-secrets.sh:/make-secrets.sh:ro
      - secrets-admin:/secrets/admin
      - secrets-1:/secrets/ottla-1
      - secrets-2:/secrets/ottla-2
      - secrets-3:/secrets/ottla-3

  ottla-1:
    <<: *node
    ports:
      - 127.0.0.1:${OTTLA_PORT_1:-9092}:19092
    volumes:
      - data-1:/var/lib/kafka/data
      - secrets-1:/etc/kafka/secrets:ro
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: CLIENTS://ottla-1:9092,PEERS://ottla-1:9094,HOST://127.0.0.1:${OTTLA_PORT_1:-9092}

  ottla-2:
    <<: *node
    ports:
      - 127.0.0.1:${OTTLA_PORT_2:-9093}:19092
    volumes:
      - data-2:/var/lib/kafka/data
      - secrets-2:/etc/kafka/secrets:ro
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: CLIENTS://ottla-2:9092,PEERS://ottla-2:9094,HOST://127.0.0.1:${OTTLA_PORT_2:-9093}

  ottla-3:
    <<: *node
    ports:
      - 127.0.0.1:${OTTLA_PORT_3:-9094}:19092
    volumes:
      - data-3:/var/lib/kafka/data
      - secrets-3:/etc/kafka/secrets:ro
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: CLIENTS://ottla-3:9092,PEERS://ottla-3:9094,HOST://127.0.0.1:${OTTLA_PORT_3:-9094}

volumes:
  data-1:
  data-2:
  data-3:
  secrets-1:
  secrets-2:
  secrets-3:
  secrets-admin:
