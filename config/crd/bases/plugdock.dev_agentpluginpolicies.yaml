---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: agentpluginpolicies.plugdock.dev
spec:
  group: plugdock.dev
  names:
    kind: AgentPluginPolicy
    listKind: AgentPluginPolicyList
    plural: agentpluginpolicies
    shortNames:
    - apol
    singular: agentpluginpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.violatingCount
      name: Violating
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AgentPluginPolicy limits the AgentPlugins and AgentPluginSets
          of some namespaces. Every policy that selects a namespace must be met.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says which namespaces are limited, and what they may
              use.
            properties:
              approval:
                description: 'Approval is the least that a plugin''s updates.approval
                  must be: ToolChanges or Always.'
                enum:
                - Never
                - ToolChanges
                - Always
                type: string
              egress:
                description: Egress is the most that a plugin's servers may reach.
                properties:
                  hosts:
                    description: Hosts lists the hosts that a plugin may name. Under
                      Internet, any public host is allowed anyway.
                    items:
                      description: AllowedHost is a host, or the hosts below a domain,
                        that plugins may name.
                      properties:
                        name:
                          description: Name is a host's name, or a pattern such as
                            *.example.com for every name below a domain.
                          maxLength: 253
                          pattern: ^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        port:
                          description: Port is the TCP port. The default is 443.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - name
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  policy:
                    description: Policy is None, the default, which makes every plugin
                      with servers set None too, or Internet.
                    enum:
                    - Internet
                    - None
                    type: string
                  rules:
                    description: Rules are NetworkPolicy egress rules. Each destination
                      and port in a plugin's rules must lie within one of them.
                    items:
                      description: |-
                        NetworkPolicyEgressRule describes a particular set of traffic that is allowed out of pods
                        matched by a NetworkPolicySpec's podSelector. The traffic must match both ports and to.
                        This type is beta-level in 1.8
                      properties:
                        ports:
                          description: |-
                            ports is a list of destination ports for outgoing traffic.
                            Each item in this list is combined using a logical OR. If this field is
                            empty or missing, this rule matches all ports (traffic not restricted by port).
                            If this field is present and contains at least one item, then this rule allows
                            traffic only if the traffic matches at least one port in the list.
                          items:
                            description: NetworkPolicyPort describes a port to allow
                              traffic on
                            properties:
                              endPort:
                                description: |-
                                  endPort indicates that the range of ports from port to endPort if set, inclusive,
                                  should be allowed by the policy. This field cannot be defined if the port field
                                  is not defined or if the port field is defined as a named (string) port.
                                  The endPort must be equal or greater than port.
                                format: int32
                                maximum: 2147483647
                                minimum: -2147483648
                                type: integer
                              port:
                                anyOf:
                                - type: integer
                                - type: string
                                description: |-
                                  port represents the port on the given protocol. This can either be a numerical or named
                                  port on a pod. If this field is not provided, this matches all port names and
                                  numbers.
                                  If present, only traffic on the specified protocol AND port will be matched.
                                maximum: 2147483647
                                minimum: -2147483648
                                x-kubernetes-int-or-string: true
                              protocol:
                                description: |-
                                  protocol represents the protocol (TCP, UDP, or SCTP) which traffic must match.
                                  If not specified, this field defaults to TCP.
                                type: string
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        to:
                          description: |-
                            to is a list of destinations for outgoing traffic of pods selected for this rule.
                            Items in this list are combined using a logical OR operation. If this field is
                            empty or missing, this rule matches all destinations (traffic not restricted by
                            destination). If this field is present and contains at least one item, this rule
                            allows traffic only if the traffic matches at least one item in the to list.
                          items:
                            description: |-
                              NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain combinations of
                              fields are allowed
                            properties:
                              ipBlock:
                                description: |-
                                  ipBlock defines policy on a particular IPBlock. If this field is set then
                                  neither of the other fields can be.
                                properties:
                                  cidr:
                                    description: |-
                                      cidr is a string representing the IPBlock
                                      Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                                    type: string
                                  except:
                                    description: |-
                                      except is a slice of CIDRs that should not be included within an IPBlock
                                      Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                                      Except values will be rejected if they are outside the cidr range
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - cidr
                                type: object
                              namespaceSelector:
                                description: |-
                                  namespaceSelector selects namespaces using cluster-scoped labels. This field follows
                                  standard label selector semantics; if present but empty, it selects all namespaces.

                                  If podSelector is also set, then the NetworkPolicyPeer as a whole selects
                                  the pods matching podSelector in the namespaces selected by namespaceSelector.
                                  Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                              podSelector:
                                description: |-
                                  podSelector is a label selector which selects pods. This field follows standard label
                                  selector semantics; if present but empty, it selects all pods.

                                  If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects
                                  the pods matching podSelector in the Namespaces selected by NamespaceSelector.
                                  Otherwise it selects the pods matching podSelector in the policy's own namespace.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              images:
                description: Images lists patterns for servers[].image. The chart's
                  runtime images are always allowed.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              limits:
                description: Limits caps the numbers of plugins, servers and instances.
                properties:
                  instances:
                    description: Instances is the highest runtime.maxInstances of
                      a plugin of scope PerAgent.
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  plugins:
                    description: Plugins is how many AgentPlugins may serve in each
                      namespace. The oldest come first.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  servers:
                    description: Servers is how many enabled servers one plugin may
                      have. Zero allows only skills.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                type: object
              mode:
                default: Enforce
                description: Mode is Enforce, which refuses and stops what breaks
                  a rule, or Report, which only says so in status.
                enum:
                - Enforce
                - Report
                type: string
              namespaceSelector:
                description: NamespaceSelector picks namespaces by label. Empty means
                  all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: an operator must be In or NotIn, with values, or Exists
                    or DoesNotExist, with none
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in [''In'', ''NotIn'', ''Exists'', ''DoesNotExist'']
                    && (has(e.values) && size(e.values) > 0) == (e.operator in [''In'',
                    ''NotIn'']))'
              overrides:
                description: |-
                  Overrides lists which of these a plugin may set: Args and Env of a stdio server, the URL of a remote one,
                  and PodMetadata, the labels and annotations of its pod.
                items:
                  description: Override is a setting with which an AgentPlugin can
                    change what its source says, or what its pod gets.
                  enum:
                  - Args
                  - Env
                  - URL
                  - PodMetadata
                  type: string
                type: array
                x-kubernetes-list-type: set
              scopes:
                description: Scopes lists the allowed values of runtime.scope.
                items:
                  description: Scope is who shares one instance of a plugin's servers.
                  enum:
                  - Shared
                  - PerAgent
                  - AgentPod
                  type: string
                type: array
                x-kubernetes-list-type: set
              secrets:
                description: Secrets lists patterns of the names of the Secrets that
                  a plugin or its source may refer to, in any field.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              serviceAccounts:
                description: ServiceAccounts lists patterns for podTemplate.serviceAccountName.
                  Leaving that field out is always allowed.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              signers:
                description: Signers lists the keys of which one must have signed
                  each revision.
                items:
                  description: Signer is a public key whose signatures count.
                  properties:
                    cosign:
                      description: Cosign is the content of a cosign.pub, for OCI
                        sources.
                      maxLength: 8192
                      pattern: ^\s*-----BEGIN (RSA )?PUBLIC KEY-----
                      type: string
                    name:
                      description: Name is what status calls the signer.
                      maxLength: 128
                      minLength: 1
                      type: string
                    pgp:
                      description: PGP is the output of gpg --export --armor, for
                        git commits and tags.
                      maxLength: 65536
                      pattern: ^\s*-----BEGIN PGP PUBLIC KEY BLOCK-----
                      type: string
                    sources:
                      description: Sources lists patterns of the only sources for
                        which this key counts. Absent means all.
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    ssh:
                      description: SSH is the content of a .pub file, for git commits
                        and tags.
                      maxLength: 8192
                      pattern: ^\s*(ssh|ecdsa|sk)-\S+ AAAA\S+[^\n]*\s*$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: exactly one of the fields in [cosign ssh pgp] must be
                      set
                    rule: (has(self.cosign)?1:0)+(has(self.ssh)?1:0)+(has(self.pgp)?1:0)
                      == 1
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              sources:
                description: 'Sources lists patterns of the allowed sources: a git
                  URL, oci://REPOSITORY, pvc/NAME, configmap/NAME or inline.'
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              unsignedSources:
                description: UnsignedSources lists patterns of the sources that need
                  no signature.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              volumes:
                description: |-
                  Volumes lists patterns for podTemplate.volumes and storage.existingClaimName: pvc/NAME, configmap/NAME,
                  secret/NAME, csi/DRIVER or emptydir.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-validations:
            - message: unsignedSources lists exceptions to signers, which is not set
              rule: '!has(self.unsignedSources) || has(self.signers)'
          status:
            default:
              observedGeneration: -1
            description: Status says whether the policy is valid, and what breaks
              it.
            properties:
              conditions:
                description: Conditions has Ready, which is true once the policy is
                  valid and every plugin has been checked against it.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              namespaces:
                description: Namespaces lists the first 100 namespaces in which one
                  breaks it.
                items:
                  description: NamespaceViolations is what breaks a policy in one
                    namespace.
                  properties:
                    name:
                      description: Name is the namespace.
                      type: string
                    violatingCount:
                      description: ViolatingCount is how many of its resources break
                        the policy.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    violations:
                      description: Violations has the first violation of the first
                        10 of them.
                      items:
                        description: ResourceViolation is a rule that one resource
                          breaks.
                        properties:
                          message:
                            description: Message says what breaks the rule, and what
                              is allowed.
                            type: string
                          resource:
                            description: Resource is its kind and name, as in agentplugin/notes.
                            type: string
                          rule:
                            description: Rule is the field of the policy.
                            type: string
                        required:
                        - message
                        - resource
                        - rule
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  - violatingCount
                  - violations
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              violatingCount:
                description: ViolatingCount is how many AgentPlugins and AgentPluginSets
                  break the policy.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
