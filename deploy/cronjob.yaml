# Merges each night's export into a Lance table. It needs Kubernetes 1.27 or newer.
# Set the image, the schedule and the three variables, then:
#
#   kubectl create secret generic bigalign-aws \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f deploy/cronjob.yaml
#
# To run a night by hand, end the job's name with its date:
#
#   kubectl create job --from=cronjob/bigalign-update again-2026-01-05
apiVersion: batch/v1
kind: CronJob
metadata:
  name: bigalign-update
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC  # The batch is named by the date in UTC.
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 72000
  jobTemplate:
    spec:
      activeDeadlineSeconds: 72000  # A run that hangs must not hold up every later night.
      backoffLimit: 6  # The waits add up to ten minutes, and a dead run's lock lasts one.
      podFailurePolicy:
        rules:
          # Status 75 means "try later". Any other failure needs a person.
          - action: FailJob
            onExitCodes: {containerName: update, operator: NotIn, values: [75]}
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          volumes:
            - {name: scratch, emptyDir: {}}
          containers:
            - name: update
              image: bigalign:0.3.0
              command:
                - bash
                - -euc
                - |
                  # A retry may start on the next day, so the date can't come from the clock.
                  # Kubernetes ends a job's name with its scheduled time, in minutes since 1970.
                  if [[ $JOB_NAME =~ -([0-9]{4}-[0-9]{2}-[0-9]{2})$ ]]; then
                    night=${BASH_REMATCH[1]}
                  elif [[ $JOB_NAME =~ -([1-9][0-9]{7})$ ]]; then
                    TZ=UTC0 printf -v night '%(%F)T' "$(( BASH_REMATCH[1] * 60 ))"
                  else
                    echo "End the job's name with the night's date, as in again-2026-01-05." >&2
                    exit 2
                  fi
                  exec bigalign update "$TABLE" "$EXPORTS/$night.parquet" --batch "$night" \
                    --existing replace --anchor "$ANCHOR" --memory 1500MB
              env:
                - {name: TABLE, value: "s3://bucket/items.lance"}
                - {name: ANCHOR, value: "s3://bucket/items.lance#version=1"}
                - {name: EXPORTS, value: "s3://bucket/exports"}  # With files like 2026-01-05.parquet.
                - name: JOB_NAME
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
              envFrom:
                - secretRef: {name: bigalign-aws}
              resources:
                limits: {cpu: "2", memory: 2G}
              volumeMounts:
                - {name: scratch, mountPath: /tmp}
