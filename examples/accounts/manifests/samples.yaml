apiVersion: accounts.example.com/v1
kind: Account
metadata: {name: till}
spec: {database: shop, role: writer}
---
apiVersion: accounts.example.com/v1
kind: Account
metadata: {name: reports}
spec: {database: shop}
---
apiVersion: accounts.example.com/v1
kind: Account
metadata: {name: editor}
spec: {database: blog, role: writer}
