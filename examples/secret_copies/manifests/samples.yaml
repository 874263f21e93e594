apiVersion: v1
kind: Secret
metadata: {name: registry, namespace: default}
stringData: {token: not-a-real-one}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {registry: wanted}
---
apiVersion: copies.example.com/v1
kind: SecretCopy
metadata: {name: registry}
spec:
  source: {namespace: default, name: registry}
  namespaceSelector:
    matchLabels: {registry: wanted}
