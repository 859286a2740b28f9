apiVersion: apps/v1
kind: Deployment
metadata:
  name: kcp-webhook
  namespace: kcp-system
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: kcp-webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kcp-webhook
    spec:
      serviceAccountName: kcp-webhook
      # It has to work while cluster DNS does not.
      dnsPolicy: Default
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, effect: NoSchedule}
      # Preferred, so that a cluster of one node still runs both replicas.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: kcp-webhook
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: kcp-webhook
          args:
            - --listen=:8443
            - --admin-listen=:8080
            - --service-namespace=$(POD_NAMESPACE)
            - --coredns-namespace=$(COREDNS_NAMESPACE)
            - --coredns-deployment=$(COREDNS_DEPLOYMENT)
            - --coredns-config-maps=$(COREDNS_CONFIG_MAP),$(COREDNS_IMPORTED_CONFIG_MAP)
            - --coredns-service=$(COREDNS_SERVICE)
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
            # These are filled in from the settings in kustomization.yaml.
            - {name: COREDNS_NAMESPACE, value: kube-system}
            - {name: COREDNS_DEPLOYMENT, value: coredns}
            - {name: COREDNS_CONFIG_MAP, value: coredns}
            - {name: COREDNS_IMPORTED_CONFIG_MAP, value: coredns-custom}
            - {name: COREDNS_SERVICE, value: kube-dns}
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            # It is idle nearly always. The request is its share of a busy node, which must get a burst of
            # large reviews answered before the API server's timeout.
            requests: {cpu: 500m, memory: 64Mi}
            limits: {memory: 192Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: kcp-webhook
  namespace: kcp-system
spec:
  selector:
    app.kubernetes.io/name: kcp-webhook
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kcp-webhook
  namespace: kcp-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: kcp-webhook
