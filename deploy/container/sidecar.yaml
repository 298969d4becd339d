# An engine with a kilnd of its own, for clusters that enforce the restricted pod security standard
# and so forbid the DaemonSet's host folders. It needs Kubernetes 1.29 or later.
apiVersion: v1
kind: Pod
metadata:
  name: engine
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    # With this restart policy it starts before the engine, runs beside it, and stops after it.
    - name: kilnd
      restartPolicy: Always
      image: registry.example/kiln:0.2.0
      # The volume itself is root's, so the daemon keeps its state in a folder of its own.
      args:
        - --socket=/run/kiln/kiln.sock
        - --state-dir=/var/lib/kiln/state
        - --max-cache-size=2G
        - --metrics-address=0.0.0.0
        - --metrics-port=9464
      ports:
        - {name: kiln-metrics, containerPort: 9464}
      resources:
        requests: {cpu: "2", memory: 2Gi}
        limits: {cpu: "8", memory: 16Gi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      # It has no readiness probe, which would take the engine out of service along with it.
      startupProbe:
        exec: &answers
          command: [kiln, stats, --socket=/run/kiln/kiln.sock]
        periodSeconds: 1
        timeoutSeconds: 10
        failureThreshold: 60
      livenessProbe:
        exec: *answers
        timeoutSeconds: 10
      volumeMounts:
        - {name: socket, mountPath: /run/kiln}
        - {name: state, mountPath: /var/lib/kiln}
  containers:
    # This is your engine's image, with Kiln's wheel installed.
    - name: engine
      image: registry.example/vllm-with-kiln
      command: [kiln, exec, --, vllm, serve, Qwen/Qwen3-32B-FP8]
      env:
        - {name: KILN_SOCKET, value: /run/kiln/kiln.sock}
        - {name: HOME, value: /home/engine}
      # Without KILN_SCOPE from this secret, a restarted engine repeats its own JITs' compiles.
      envFrom:
        - secretRef: {name: kiln-scope, optional: true}
      resources:
        limits: {nvidia.com/gpu: 1}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: socket, mountPath: /run/kiln}
        - {name: home, mountPath: /home/engine}
  volumes:
    - {name: socket, emptyDir: {}}
    - {name: home, emptyDir: {}}
    # The cache ends with the pod. To keep it, claim a volume on a local or a block device.
    - {name: state, emptyDir: {}}
