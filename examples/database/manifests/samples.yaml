apiVersion: db.example.com/v1
kind: Database
metadata:
  name: shop
spec:
  instances: 2
  settings:
    max_connections: "50"
---
apiVersion: db.example.com/v1
kind: Backup
metadata:
  name: shop-monday
spec:
  database: shop
  claim: backups
