apiVersion: uptime.example.com/v1
kind: Site
metadata: {name: shop}
spec: {host: 127.0.0.1, port: 8000}
