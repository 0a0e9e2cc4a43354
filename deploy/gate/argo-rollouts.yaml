# Holds a preview against production's baseline before it gets traffic. In the Rollout:
#
#   strategy:
#     blueGreen:
#       activeService: rag
#       previewService: rag-preview
#       prePromotionAnalysis:
#         templates: [{templateName: rag-gate}]
#         args:
#           - {name: target, value: support}
#           - {name: url, value: "http://rag-preview:8000/ask"}
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: rag-gate
spec:
  args:
    - name: target
    - name: url
  metrics:
    - name: rag-gate
      provider:
        job:
          spec:
            backoffLimit: 0 # a second try would be a second chance to pass by luck
            activeDeadlineSeconds: 3600
            template:
              spec:
                restartPolicy: Never
                automountServiceAccountToken: false
                securityContext:
                  runAsNonRoot: true
                  runAsUser: 10001
                  fsGroup: 10001
                  seccompProfile: {type: RuntimeDefault}
                containers:
                  - name: gate
                    image: registry.example.com/rag-monitor:0.1.0 # built from deploy/Dockerfile
                    args:
                      - gate
                      - --config=/config/monitor.yaml
                      - --target={{args.target}}
                      - --url={{args.url}}
                      - --keep-credentials # the preview is your own service, behind the same authentication
                    envFrom:
                      # The variables of monitor.yaml. Its `database` must be the daemon's PostgreSQL.
                      - secretRef: {name: rag-gate}
                    securityContext:
                      allowPrivilegeEscalation: false
                      readOnlyRootFilesystem: true
                      capabilities: {drop: [ALL]}
                    volumeMounts:
                      - {name: config, mountPath: /config, readOnly: true}
                      - {name: data, mountPath: /data}
                      - {name: tmp, mountPath: /tmp}
                volumes:
                  - name: config
                    configMap: {name: rag-gate} # monitor.yaml and the eval set
                  - {name: data, emptyDir: {}}
                  - {name: tmp, emptyDir: {}}
