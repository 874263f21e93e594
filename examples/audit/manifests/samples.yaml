apiVersion: example.org/v1
kind: Grant
metadata: {name: deploy-bot}
spec: {subject: deploy-bot, role: viewer}
