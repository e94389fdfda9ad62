# For the Dask Kubernetes operator. Set the image and the three URLs, then:
#
#   deploy/make-certs certs
#   kubectl create secret generic bigalign-tls --from-file=certs
#   kubectl create secret generic bigalign-aws \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f deploy/daskjob.yaml
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: bigalign
spec:
  job:
    spec:
      # A pod's restarts have no limit, so a mistyped URL would hold the workers for ever. After a
      # failure, read the log, delete the job and apply it again: a store resumes.
      restartPolicy: Never
      securityContext: &not-root {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      volumes: &volumes
        - name: certs
          secret: {secretName: bigalign-tls, defaultMode: 288}  # 0440
      containers:
        - name: job
          image: &image bigalign:0.3.0
          args: [bigalign, align, "s3://bucket/new.zarr", "s3://bucket/old.zarr",
                 -o, "s3://bucket/aligned.zarr", --workers, "4"]
          volumeMounts: &mounts
            - {name: certs, mountPath: /certs, readOnly: true}
          envFrom: &aws
            - secretRef: {name: bigalign-aws}
          env: &tls
            # Without this the operator sets a plain tcp:// address.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://bigalign-scheduler:8786"}
            - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /certs/ca.pem}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /certs/cert.pem}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /certs/key.pem}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /certs/cert.pem}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /certs/key.pem}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, value: /certs/cert.pem}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, value: /certs/key.pem}
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          securityContext: *not-root
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              args: [dask, worker, --protocol, tls, --name, $(DASK_WORKER_NAME), --nthreads, "2",
                     --memory-limit, 4GB, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              resources:
                limits: {cpu: "2", memory: 4G}
              volumeMounts: *mounts
              envFrom: *aws
              env: *tls
      scheduler:
        spec:
          securityContext: *not-root
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler, --protocol, tls, --port, "8786", --no-dashboard,
                     --dashboard-address, "127.0.0.1:0"]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              readinessProbe:
                tcpSocket: {port: tcp-comm}
              volumeMounts: *mounts
              env: *tls
        service:
          type: ClusterIP  # Reachable only inside the cluster.
          selector:
            dask.org/cluster-name: bigalign
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
