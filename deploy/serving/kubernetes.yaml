# Serves the model "model" from the claim "models", which holds model/1, model/2 and so on, and which every node can
# mount. Put your registry before the image's name, and then:
#
#   kubectl apply -f deploy/serving/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: model-server
spec:  # The autoscaler owns `replicas`.
  selector:
    matchLabels: {app: model-server}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: model-server}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: tensormill-serving:0.3.0
          args:
            - --monitoring_config_file=/etc/model-server/monitoring.config
            - --shutdown_delay_seconds=5  # Requests still come until every node has heard that the pod is going.
          env:
            - {name: MODEL_NAME, value: model}
            - {name: TENSORMILL_CACHE_DIR, value: /cache}
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: http, containerPort: 8501}
          resources:  # The server sizes its threads by the CPU limit.
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          startupProbe:  # The ports open once the models have loaded.
            httpGet: {path: /livez, port: http}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: config, mountPath: /etc/model-server, readOnly: true}
            - {name: cache, mountPath: /cache}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
        - name: config
          configMap: {name: model-server}
        - name: cache
          emptyDir: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: model-server
data:
  monitoring.config: |
    prometheus_config { enable: true }
---
apiVersion: v1
kind: Service
metadata:
  name: model-server
spec:
  selector: {app: model-server}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc, appProtocol: kubernetes.io/h2c}
    - {name: http, port: 8501, targetPort: http, appProtocol: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: model-server
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: model-server}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
