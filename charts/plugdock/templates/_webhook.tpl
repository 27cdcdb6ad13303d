{{- define "plugdock.webhook" -}}
{{ .Release.Name | trunc 45 | trimSuffix "-" }}-webhook
{{- end }}

{{- /* The name of the webhook's objects outside the release's namespace. */}}
{{- define "plugdock.webhookGlobal" -}}
{{ include "plugdock.webhook" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "plugdock.webhookSelector" -}}
app.kubernetes.io/name: plugdock
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/component: webhook
{{- end }}

{{- /* What both entries of the webhook's configuration have. Only labelled pods are ever sent to them. */}}
{{- define "plugdock.webhookMatch" -}}
admissionReviewVersions: [v1]
sideEffects: None
objectSelector:
  matchExpressions:
    - {key: plugdock.dev/catalog, operator: Exists}
{{- with .Values.watchNamespaces }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
{{- end }}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
{{- end }}
