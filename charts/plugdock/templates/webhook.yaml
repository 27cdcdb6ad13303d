{{- if .Values.webhook.enabled }}
{{- $name := include "plugdock.webhook" . }}
{{- /* helm upgrade --reuse-values leaves out the defaults that an earlier chart lacked. */}}
{{- $port := .Values.webhook.port | default 9443 | int }}
{{- $sidecar := dict "image" (include "plugdock.image" .) "imagePullPolicy" .Values.image.pullPolicy "imagePullSecrets" .Values.imagePullSecrets "resources" .Values.sidecar.resources }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "plugdock.webhookGlobal" . }}
  labels: {{- include "plugdock.labels" . | nindent 4 }}
  annotations:
    # Otherwise AKS rewrites namespaceSelector, and the next server-side apply conflicts with it.
    admissions.enforcer/disabled: "true"
webhooks:
  # The webhook fills in each caBundle, and this entry's path: a secret by which it knows the API server.
  - name: inject.agents.plugdock.dev
    {{- include "plugdock.webhookMatch" . | nindent 4 }}
    # The message of a failure would show the path to the pod's author. The next entry refuses the pod instead.
    failurePolicy: Ignore
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
  - name: agents.plugdock.dev
    {{- include "plugdock.webhookMatch" . | nindent 4 }}
    matchConditions:
      - name: has-no-sidecar
        expression: >-
          !has(object.spec.initContainers) || !object.spec.initContainers.exists(c,
          c.name == 'plugdock' && has(c.volumeMounts) && c.volumeMounts.exists(m, m.name == 'plugdock-files'))
    # An agent without its plugins would finish "successfully".
    failurePolicy: Fail
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, path: /pods}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "plugdock.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "plugdock.webhookSelector" . | nindent 6 }}
  template:
    metadata:
      {{- include "plugdock.podMetadata" (dict "root" . "selector" (include "plugdock.webhookSelector" .) "annotations" .Values.webhook.podAnnotations) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "plugdock.pod" (list . .Values.webhook) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "plugdock.webhookSelector" . | nindent 14 }}
      containers:
        - name: webhook
          {{- include "plugdock.container" . | nindent 10 }}
          command: [/manager, webhook]
          args:
            - --listen=:{{ $port }}
            - --namespace={{ .Release.Namespace }}
            - --name={{ $name }}
            - --configuration={{ include "plugdock.webhookGlobal" . }}
            - {{ print "--sidecar=" (toJson $sidecar) | quote }}
          ports:
            - {name: https, containerPort: {{ $port }}}
          startupProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          # It answers until it has left the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{- toYaml .Values.webhook.resources | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "plugdock.labels" . | nindent 4 }}
spec:
  selector: {{- include "plugdock.webhookSelector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "plugdock.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "plugdock.webhookSelector" . | nindent 6 }}
---
# The manager fills in the certificate.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "plugdock.labels" . | nindent 4 }}
{{- end }}
