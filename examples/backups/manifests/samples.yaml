apiVersion: backups.example.com/v1
kind: Backup
metadata: {name: nightly}
spec: {target: archive, keep: 30}
