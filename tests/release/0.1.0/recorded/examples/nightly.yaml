# Each night, counts the words of the day before, once that day's folder has its _SUCCESS.
apiVersion: kmr.dev/v1
kind: CronMapReduceJob
metadata:
  name: nightly
spec:
  schedule: "30 2 * * *"
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      input:
        paths: ["s3://books/dt=$(scheduledDate-1d)"]
        waitForSuccess: true
      output:
        path: s3://results/nightly/dt=$(scheduledDate-1d)
      map: {builtin: words}
      combine: {builtin: sum}
      reduce: {builtin: sum}
      activeDeadlineSeconds: 21600
