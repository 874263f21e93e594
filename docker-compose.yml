# A control plane, the website example and Prometheus, which is at http://127.0.0.1:9090.
#
#   WORKERS=4 docker compose up --build
#   docker compose exec operator reconciler top
#   docker compose --profile load run --rm loadtest
#
# The control plane listens only on loopback, so the other services share its network.

x-playground: &playground
  build:
    context: .
    target: playground
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-beside-the-control-plane: &beside-the-control-plane
  network_mode: service:control-plane
  depends_on:
    control-plane:
      condition: service_healthy
      restart: true

services:
  control-plane:
    <<: *playground
    command: cluster --apply examples/website/manifests --write-kubeconfig /cluster/kubeconfig
    environment:
      XDG_CACHE_HOME: /cache
    volumes:
      - cluster:/cluster
      - cache:/cache
    ports:
      - 127.0.0.1:9090:9090
    healthcheck:
      test: [CMD, test, -f, /cluster/kubeconfig]
      interval: 2s
      start_period: 10m # The first start downloads Kubernetes.

  operator:
    <<: [*playground, *beside-the-control-plane]
    command: >-
      run examples/website/website.py --kubeconfig /cluster/kubeconfig --workers ${WORKERS:-2}
      --metrics-bind-address 127.0.0.1:8080 --health-probe-bind-address 127.0.0.1:8081
    volumes:
      - cluster:/cluster:ro
    stop_grace_period: 30s

  prometheus:
    <<: *beside-the-control-plane
    image: prom/prometheus:v3.5.0
    volumes:
      - ./monitoring:/etc/prometheus:ro

  loadtest:
    <<: [*playground, *beside-the-control-plane]
    profiles: [load]
    entrypoint: python -m harness.loadtest --kubeconfig /cluster/kubeconfig
    command: --workers 1,${WORKERS:-2}
    volumes:
      - cluster:/cluster:ro

volumes:
  cluster:
  cache:
