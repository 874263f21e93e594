apiVersion: example.org/v1
kind: Tenant
metadata: {name: acme}
spec:
  namespaces: [acme-dev]
---
apiVersion: v1
kind: Namespace
metadata: {name: acme-dev}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: acme-dev}
---
apiVersion: v1
kind: Namespace
metadata: {name: acme-prod}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: acme-prod}
