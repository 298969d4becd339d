# One kilnd on each GPU node. It claims no GPU.
# A client pod mounts the host's /run/kiln and lists 10001 in its supplementalGroups.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kilnd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: kilnd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kilnd}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # The kubelet makes host folders for root. Remove this if your nodes come with their own.
      initContainers:
        - name: own-folders
          image: &image registry.example/kiln:0.2.0
          command: [chown, "10001:10001", /run/kiln, /var/lib/kiln]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts: &mounts
            - {name: socket, mountPath: /run/kiln}
            - {name: state, mountPath: /var/lib/kiln}
      containers:
        - name: kilnd
          image: *image
          # Any pod can run as root, so admin calls are taken only from this container.
          args:
            - --socket=/run/kiln/kiln.sock
            - --state-dir=/var/lib/kiln
            - --max-cache-size=2G
            - --local-admins
            - --metrics-address=0.0.0.0
            - --metrics-port=9464
          ports:
            - {name: metrics, containerPort: 9464}
          # It fits its compiles to these limits: eight workers, of which two may compile users'
          # sources at 4 GiB each. Engines wait for its compiles just when they keep the node busy
          # starting, and a busy node shares out its cores by the requests.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "8", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          readinessProbe:
            exec:
              command: [kiln, stats, --ready, --socket=/run/kiln/kiln.sock]
            timeoutSeconds: 10
          # A restart would not mend a daemon that answers but is not ready.
          livenessProbe:
            exec:
              command: [kiln, stats, --socket=/run/kiln/kiln.sock]
            timeoutSeconds: 10
          volumeMounts: *mounts
      volumes:
        - name: socket
          hostPath: {path: /run/kiln, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/kiln, type: DirectoryOrCreate}
