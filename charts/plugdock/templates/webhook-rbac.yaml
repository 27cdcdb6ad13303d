{{- if .Values.webhook.enabled }}
{{- $name := include "plugdock.webhook" . }}
{{- $global := include "plugdock.webhookGlobal" . }}
{{- $catalogs := dict "apiGroups" (list "plugdock.dev") "resources" (list "agentcatalogs") "verbs" (list "get") }}
{{- $plugins := dict "apiGroups" (list "plugdock.dev") "resources" (list "agentplugins") "verbs" (list "get" "list") }}
{{- $templates := dict "apiGroups" (list "apps") "resources" (list "controllerrevisions") "verbs" (list "get") }}
{{- $policies := dict "apiGroups" (list "networking.k8s.io") "resources" (list "networkpolicies") "verbs" (list "list") }}
{{- $secret := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $name) "verbs" (list "get") }}
{{- $configuration := dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "mutatingwebhookconfigurations") "resourceNames" (list $global) "verbs" (list "get" "update") }}
{{- $roles := list
  (dict "name" $name "namespace" .Release.Namespace "rules" (list $secret))
  (dict "name" $global "rules" (ternary (list $configuration $catalogs $plugins $templates $policies) (list $configuration) (empty .Values.watchNamespaces))) }}
{{- range .Values.watchNamespaces }}
{{- $roles = append $roles (dict "name" $global "namespace" . "rules" (list $catalogs $plugins $templates $policies)) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "plugdock.labels" . | nindent 4 }}
{{- range $roles }}
{{- include "plugdock.role" (dict "root" $ "account" $name "name" .name "namespace" .namespace "rules" .rules) }}
{{- end }}
{{- end }}
