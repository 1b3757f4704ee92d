apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidegate
spec:
  replicas: 2
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      serviceAccountName: tidegate
      # Variables such as TIDEGATE_PORT would read like flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tidegate
              app.kubernetes.io/instance: tidegate
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        # Ports 80 and 443 with no capability, so that backends see them in X-Forwarded-Port.
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "0"}
      containers:
        - name: tidegate
          image: tidegate
          args: [run, --config=default]
          # Flags as variables, because a patch can add, change or remove one by name.
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: TIDEGATE_SHUTDOWN_GRACE_PERIOD, value: "15"}
            - {name: TIDEGATE_PUBLISH_SERVICE, value: tidegate}
            - {name: TIDEGATE_VALIDATING_WEBHOOK, value: ":8443"}
          ports:
            - {name: http, containerPort: 80}
            - {name: https, containerPort: 443}
            - {name: admin, containerPort: 10254}
            - {name: webhook, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spill, mountPath: /tmp}
      volumes:
        - {name: spill, emptyDir: {sizeLimit: 2Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tidegate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tidegate
