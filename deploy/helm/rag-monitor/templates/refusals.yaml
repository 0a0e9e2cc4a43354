{{- /* Combinations of values that would install and then go wrong. */}}
{{- $sqlite := not (include "rag-monitor.postgresql" .) }}
{{- if and $sqlite (gt (int .Values.replicas) 1) }}
{{- fail "replicas: SQLite has one writer. For more replicas, set postgresql.url or postgresql.existingSecret." }}
{{- end }}
{{- if and $sqlite .Values.cronJobs.enabled }}
{{- fail "cronJobs.enabled: the jobs need a shared database. Set postgresql.url or postgresql.existingSecret." }}
{{- end }}
{{- if and .Values.postgresql.url .Values.postgresql.existingSecret }}
{{- fail "postgresql: set url or existingSecret, not both." }}
{{- end }}
{{- if not (regexMatch "^(postgres(ql)?://|$)" .Values.postgresql.url) }}
{{- fail "postgresql.url: expected postgresql://USER:PASSWORD@HOST/NAME." }}
{{- end }}
{{- if hasKey .Values.config "database" }}
{{- fail "config.database: the chart sets this. For PostgreSQL, set postgresql.url or postgresql.existingSecret." }}
{{- end }}
{{- range $key, $_ := pick (.Values.config.server | default dict) "host" "port" "token" }}
{{- fail (printf "config.server.%s: the chart sets this. See service.port and token.existingSecret." $key) }}
{{- end }}
{{- if and .Values.evals.volume (or .Values.evals.files .Values.evals.configMaps) }}
{{- fail "evals.volume takes the place of evals.files and evals.configMaps: set one or the others." }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- fail "ingress.host is needed when ingress.enabled is true." }}
{{- end }}
{{- range .Values.config.targets }}
{{- if not (regexMatch "^(/|\\$\\{)" .dataset) }}
{{- fail (printf "config.targets: the dataset of %s must be a full path, such as /evals/%s." .name (base .dataset)) }}
{{- end }}
{{- if and (hasPrefix "/evals/" .dataset) (not (or $.Values.evals.volume $.Values.evals.configMaps (hasKey $.Values.evals.files (trimPrefix "/evals/" .dataset)))) }}
{{- fail (printf "config.targets: nothing provides %s. Add it to evals.files, evals.configMaps or evals.volume." .dataset) }}
{{- end }}
{{- end }}
