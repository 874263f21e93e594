apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports: [{port: 8080}]
---
apiVersion: example.org/v1
kind: Route
metadata: {name: shop}
spec: {host: example.org, path: /shop, service: shop, port: 8080}
---
# Its Service does not exist yet.
apiVersion: example.org/v1
kind: Route
metadata: {name: blog}
spec: {host: blog.example.org, service: blog}
