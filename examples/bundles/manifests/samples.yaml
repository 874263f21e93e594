apiVersion: example.org/v1
kind: Bundle
metadata: {name: cache}
spec:
  resources:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: cache}
      data: {megabytes: "64"}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: cache}
      spec:
        replicas: 2
        selector:
          matchLabels: {app: cache}
        template:
          metadata:
            labels: {app: cache}
          spec:
            containers:
              - name: memcached
                image: memcached:1.6
                args: ["--memory-limit=$(megabytes)"]
                envFrom: [{configMapRef: {name: cache}}]
