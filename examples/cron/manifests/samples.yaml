apiVersion: cron.example.com/v1
kind: Cron
metadata: {name: hello}
spec:
  schedule: "* * * * *"
  job:
    template:
      spec:
        restartPolicy: Never
        containers:
          - {name: hello, image: busybox, command: [echo, hello]}
