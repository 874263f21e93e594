apiVersion: v1
kind: ServiceAccount
metadata: {name: shop}
---
apiVersion: v1
kind: Pod
metadata:
  name: shop
  labels: {example.com/ship-logs: "true"}
spec:
  serviceAccountName: shop
  containers:
    - {name: shop, image: example.com/shop:1.0}
