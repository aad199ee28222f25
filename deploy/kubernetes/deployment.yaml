apiVersion: apps/v1
kind: Deployment
metadata:
  name: faceparts
spec:
  # No `replicas`: that number is the autoscaler's.
  selector:
    matchLabels:
      app.kubernetes.io/name: faceparts
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: faceparts
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # or the Service would set FACEPARTS_PORT=tcp://…
      terminationGracePeriodSeconds: 30 # longer than draining and shutdown together
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: faceparts
      containers:
        - name: faceparts
          image: faceparts
          ports:
            - name: http
              containerPort: 8000
          env:
            - name: FACEPARTS_API_KEYS
              valueFrom:
                secretKeyRef:
                  name: faceparts
                  key: api-keys
            - name: FACEPARTS_DRAIN_SECONDS # for every node to learn that the pod is stopping
              value: "5"
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
            limits:
              cpu: "1" # a worker starts for each, and needs the memory below at worst
              memory: 1536Mi
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: videos
              mountPath: /tmp
      volumes:
        - name: videos
          emptyDir: {}
