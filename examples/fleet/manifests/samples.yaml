apiVersion: fleet.example.com/v1
kind: Policy
metadata: {name: passwords}
spec:
  rules: {shortest: "12"}
