apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineclasses.machine.sapcloud.io
spec:
  group: machine.sapcloud.io
  names:
    kind: MachineClass
    listKind: MachineClassList
    plural: machineclasses
    shortNames:
    - mcc
    singular: machineclass
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .provider
      name: Provider
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Names a provider, and tells it how to make a machine.
        properties:
          apiVersion:
            type: string
          credentialsSecretRef:
            description: The Secret with the provider's credentials.
            properties:
              name:
                description: name is unique within a namespace to reference a secret resource.
                type: string
              namespace:
                description: namespace defines the space within which the secret name must be unique.
                type: string
            type: object
          kind:
            type: string
          metadata:
            type: object
          nodeTemplate:
            description: >-
              What a node of this class offers, so that the autoscaler can grow a pool from
              zero.
            properties:
              architecture:
                type: string
              capacity:
                additionalProperties:
                  x-kubernetes-int-or-string: true
                type: object
              instanceType:
                type: string
              region:
                type: string
              virtualCapacity:
                additionalProperties:
                  x-kubernetes-int-or-string: true
                type: object
              zone:
                type: string
            required:
            - capacity
            - instanceType
            - region
            - zone
            type: object
            x-kubernetes-preserve-unknown-fields: true
          provider:
            description: The provider that serves machines of this class.
            type: string
          providerSpec:
            description: The provider's own settings.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          secretRef:
            description: >-
              The Secret with the machine's user data, and with credentials unless those have
              their own.
            properties:
              name:
                description: name is unique within a namespace to reference a secret resource.
                type: string
              namespace:
                description: namespace defines the space within which the secret name must be unique.
                type: string
            type: object
        required:
        - providerSpec
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinedeployments.machine.sapcloud.io
spec:
  group: machine.sapcloud.io
  names:
    kind: MachineDeployment
    listKind: MachineDeploymentList
    plural: machinedeployments
    shortNames:
    - mcd
    singular: machinedeployment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.updatedReplicas
      name: Up-to-date
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.template.spec.class.name
      name: Class
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Waiting")].reason
      name: Waiting
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A pool of machines, which is rolled when its template changes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              autoPreserveFailedMachineMax:
                description: How many failed machines may be preserved without being asked for.
                format: int32
                type: integer
              minReadySeconds:
                description: Has no effect.
                format: int32
                type: integer
              paused:
                description: Stops the rollout. The pool still scales and heals.
                type: boolean
              progressDeadlineSeconds:
                description: After this long without progress, the Progressing condition turns False.
                format: int32
                type: integer
              replicas:
                description: How many machines there should be.
                format: int32
                type: integer
              revisionHistoryLimit:
                description: How many empty old sets to keep for rollbacks. All are kept if it is absent.
                format: int32
                type: integer
              rollbackTo:
                description: Asks for a rollback. The controller clears it.
                properties:
                  revision:
                    description: The revision to return to. 0 means the previous one.
                    format: int64
                    type: integer
                type: object
              selector:
                description: Which sets belong to the deployment. It must match the template's labels.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              strategy:
                description: How old machines give way to new ones.
                properties:
                  inPlaceUpdate:
                    properties:
                      maxSurge:
                        description: "How many machines above replicas a rollout may use: a count, or a percentage that rounds up."
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: "How many machines below replicas a rollout may go: a count, or a percentage that rounds down."
                        x-kubernetes-int-or-string: true
                      orchestrationType:
                        description: Auto or Manual.
                        type: string
                    type: object
                  rollingUpdate:
                    properties:
                      maxSurge:
                        description: "How many machines above replicas a rollout may use: a count, or a percentage that rounds up."
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: "How many machines below replicas a rollout may go: a count, or a percentage that rounds down."
                        x-kubernetes-int-or-string: true
                    type: object
                  type:
                    description: RollingUpdate, Recreate or InPlaceUpdate.
                    type: string
                type: object
              template:
                description: |-
                  What each machine is made from. Changing it starts a rollout, unless only timeouts, nodeTemplate,
                  nodeConditions or maxEvictRetries change.
                properties:
                  metadata:
                    description: Labels, annotations and finalizers for each machine.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    properties:
                      class:
                        description: Points to a MachineClass in the same namespace.
                        properties:
                          apiGroup:
                            type: string
                          kind:
                            type: string
                          name:
                            type: string
                        type: object
                      creationTimeout:
                        description: How long the machine may take to join, such as 20m.
                        type: string
                      disableHealthTimeout:
                        description: Never fails the machine for being unhealthy.
                        type: boolean
                      drainTimeout:
                        description: How long a drain may take before the provider forces it.
                        type: string
                      healthTimeout:
                        description: How long the node may be unhealthy before the machine has failed.
                        type: string
                      inPlaceUpdateTimeout:
                        description: How long an in-place update may take.
                        type: string
                      machinePreserveTimeout:
                        description: How long a preserved machine is kept.
                        type: string
                      maxEvictRetries:
                        description: How often the provider tries to evict one pod.
                        format: int32
                        type: integer
                      nodeConditions:
                        description: >-
                          The node conditions, separated by commas, that make the machine unhealthy while
                          they are true.
                        type: string
                      nodeTemplate:
                        description: Labels, annotations and taints that the provider puts on the Node.
                        properties:
                          metadata:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          spec:
                            description: NodeSpec describes the attributes that a node is created with.
                            properties:
                              configSource:
                                description: "Deprecated: Previously used to specify the source of the node's configuration for the DynamicKubeletConfig feature. This feature is removed."
                                properties:
                                  configMap:
                                    description: ConfigMap is a reference to a Node's ConfigMap
                                    properties:
                                      kubeletConfigKey:
                                        description: >-
                                          KubeletConfigKey declares which key of the referenced ConfigMap corresponds to
                                          the KubeletConfiguration structure This field is required in all cases.
                                        type: string
                                      name:
                                        description: >-
                                          Name is the metadata.name of the referenced ConfigMap. This field is required
                                          in all cases.
                                        type: string
                                      namespace:
                                        description: >-
                                          Namespace is the metadata.namespace of the referenced ConfigMap. This field is
                                          required in all cases.
                                        type: string
                                      resourceVersion:
                                        description: >-
                                          ResourceVersion is the metadata.ResourceVersion of the referenced ConfigMap.
                                          This field is forbidden in Node.Spec, and required in Node.Status.
                                        type: string
                                      uid:
                                        description: >-
                                          UID is the metadata.UID of the referenced ConfigMap. This field is forbidden in
                                          Node.Spec, and required in Node.Status.
                                        type: string
                                    required:
                                    - kubeletConfigKey
                                    - name
                                    - namespace
                                    type: object
                                type: object
                              externalID:
                                description: "Deprecated. Not all kubelets will set this field. Remove field after 1.13. see: https://issues.k8s.io/61966"
                                type: string
                              podCIDR:
                                description: PodCIDR represents the pod IP range assigned to the node.
                                type: string
                              podCIDRs:
                                description: >-
                                  podCIDRs represents the IP ranges assigned to the node for usage by Pods on
                                  that node. If this field is specified, the 0th entry must match the podCIDR field.
                                  It may contain at most 1 value for each of IPv4 and IPv6.
                                items:
                                  type: string
                                type: array
                              providerID:
                                description: "ID of the node assigned by the cloud provider in the format: <ProviderName>://<ProviderSpecificNodeID>"
                                type: string
                              taints:
                                description: If specified, the node's taints.
                                items:
                                  description: >-
                                    The node this Taint is attached to has the "effect" on any pod that does not
                                    tolerate the Taint.
                                  properties:
                                    effect:
                                      description: >-
                                        Required. The effect of the taint on pods that do not tolerate the taint. Valid
                                        effects are NoSchedule, PreferNoSchedule and NoExecute.
                                      type: string
                                    key:
                                      description: Required. The taint key to be applied to a node.
                                      type: string
                                    timeAdded:
                                      description: TimeAdded represents the time at which the taint was added.
                                      format: date-time
                                      type: string
                                    value:
                                      description: The taint value corresponding to the taint key.
                                      type: string
                                  required:
                                  - effect
                                  - key
                                  type: object
                                type: array
                              unschedulable:
                                description: "Unschedulable controls node schedulability of new pods. By default, node is schedulable. More info: https://kubernetes.io/docs/concepts/nodes/node/#manual-node-administration"
                                type: boolean
                            type: object
                        type: object
                      providerID:
                        description: The provider's name for the machine. The provider sets it.
                        type: string
                    type: object
                type: object
            required:
            - template
            type: object
          status:
            properties:
              availableReplicas:
                description: Machines that are Running or Available.
                format: int32
                type: integer
              collisionCount:
                description: Raised when the name for a new set is taken, which gives it another name.
                format: int32
                type: integer
              conditions:
                items:
                  description: One aspect of the state of a deployment or a set.
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              failedMachines:
                items:
                  description: A machine whose last operation failed.
                  properties:
                    lastOperation:
                      description: What the provider last did to a machine, and how that went.
                      properties:
                        description:
                          type: string
                        errorCode:
                          type: string
                        lastUpdateTime:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON.  Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          type: string
                        state:
                          description: Processing, Successful or Failed.
                          type: string
                        type:
                          description: Create, Update, HealthCheck, Delete and the like.
                          type: string
                      type: object
                    name:
                      type: string
                    ownerRef:
                      description: The name of its set.
                      type: string
                    providerID:
                      type: string
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
              preservedFailedReplicas:
                format: int32
                type: integer
              readyReplicas:
                description: Machines that are Running.
                format: int32
                type: integer
              replicas:
                description: All machines, those being deleted included.
                format: int32
                type: integer
              unavailableReplicas:
                description: Machines that the sets should have and that are not available.
                format: int32
                type: integer
              updatedReplicas:
                description: Machines of the current revision.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinesets.machine.sapcloud.io
spec:
  group: machine.sapcloud.io
  names:
    kind: MachineSet
    listKind: MachineSetList
    plural: machinesets
    shortNames:
    - mcs
    singular: machineset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Current
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.template.spec.class.name
      name: Class
      priority: 1
      type: string
    - jsonPath: .metadata.annotations.deployment\.kubernetes\.io/revision
      name: Revision
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A number of machines made from one template. A MachineDeployment has one for
          each revision.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              autoPreserveFailedMachineMax:
                description: How many failed machines may be preserved without being asked for.
                format: int32
                type: integer
              machineClass:
                description: "Has no effect: the template names the class."
                properties:
                  apiGroup:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                type: object
              minReadySeconds:
                description: Has no effect.
                format: int32
                type: integer
              replicas:
                description: How many machines there should be.
                format: int32
                type: integer
              selector:
                description: Which machines belong to the set. It must match the template's labels.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              template:
                description: |-
                  What each machine is made from. Changing it starts a rollout, unless only timeouts, nodeTemplate,
                  nodeConditions or maxEvictRetries change.
                properties:
                  metadata:
                    description: Labels, annotations and finalizers for each machine.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    properties:
                      class:
                        description: Points to a MachineClass in the same namespace.
                        properties:
                          apiGroup:
                            type: string
                          kind:
                            type: string
                          name:
                            type: string
                        type: object
                      creationTimeout:
                        description: How long the machine may take to join, such as 20m.
                        type: string
                      disableHealthTimeout:
                        description: Never fails the machine for being unhealthy.
                        type: boolean
                      drainTimeout:
                        description: How long a drain may take before the provider forces it.
                        type: string
                      healthTimeout:
                        description: How long the node may be unhealthy before the machine has failed.
                        type: string
                      inPlaceUpdateTimeout:
                        description: How long an in-place update may take.
                        type: string
                      machinePreserveTimeout:
                        description: How long a preserved machine is kept.
                        type: string
                      maxEvictRetries:
                        description: How often the provider tries to evict one pod.
                        format: int32
                        type: integer
                      nodeConditions:
                        description: >-
                          The node conditions, separated by commas, that make the machine unhealthy while
                          they are true.
                        type: string
                      nodeTemplate:
                        description: Labels, annotations and taints that the provider puts on the Node.
                        properties:
                          metadata:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          spec:
                            description: NodeSpec describes the attributes that a node is created with.
                            properties:
                              configSource:
                                description: "Deprecated: Previously used to specify the source of the node's configuration for the DynamicKubeletConfig feature. This feature is removed."
                                properties:
                                  configMap:
                                    description: ConfigMap is a reference to a Node's ConfigMap
                                    properties:
                                      kubeletConfigKey:
                                        description: >-
                                          KubeletConfigKey declares which key of the referenced ConfigMap corresponds to
                                          the KubeletConfiguration structure This field is required in all cases.
                                        type: string
                                      name:
                                        description: >-
                                          Name is the metadata.name of the referenced ConfigMap. This field is required
                                          in all cases.
                                        type: string
                                      namespace:
                                        description: >-
                                          Namespace is the metadata.namespace of the referenced ConfigMap. This field is
                                          required in all cases.
                                        type: string
                                      resourceVersion:
                                        description: >-
                                          ResourceVersion is the metadata.ResourceVersion of the referenced ConfigMap.
                                          This field is forbidden in Node.Spec, and required in Node.Status.
                                        type: string
                                      uid:
                                        description: >-
                                          UID is the metadata.UID of the referenced ConfigMap. This field is forbidden in
                                          Node.Spec, and required in Node.Status.
                                        type: string
                                    required:
                                    - kubeletConfigKey
                                    - name
                                    - namespace
                                    type: object
                                type: object
                              externalID:
                                description: "Deprecated. Not all kubelets will set this field. Remove field after 1.13. see: https://issues.k8s.io/61966"
                                type: string
                              podCIDR:
                                description: PodCIDR represents the pod IP range assigned to the node.
                                type: string
                              podCIDRs:
                                description: >-
                                  podCIDRs represents the IP ranges assigned to the node for usage by Pods on
                                  that node. If this field is specified, the 0th entry must match the podCIDR field.
                                  It may contain at most 1 value for each of IPv4 and IPv6.
                                items:
                                  type: string
                                type: array
                              providerID:
                                description: "ID of the node assigned by the cloud provider in the format: <ProviderName>://<ProviderSpecificNodeID>"
                                type: string
                              taints:
                                description: If specified, the node's taints.
                                items:
                                  description: >-
                                    The node this Taint is attached to has the "effect" on any pod that does not
                                    tolerate the Taint.
                                  properties:
                                    effect:
                                      description: >-
                                        Required. The effect of the taint on pods that do not tolerate the taint. Valid
                                        effects are NoSchedule, PreferNoSchedule and NoExecute.
                                      type: string
                                    key:
                                      description: Required. The taint key to be applied to a node.
                                      type: string
                                    timeAdded:
                                      description: TimeAdded represents the time at which the taint was added.
                                      format: date-time
                                      type: string
                                    value:
                                      description: The taint value corresponding to the taint key.
                                      type: string
                                  required:
                                  - effect
                                  - key
                                  type: object
                                type: array
                              unschedulable:
                                description: "Unschedulable controls node schedulability of new pods. By default, node is schedulable. More info: https://kubernetes.io/docs/concepts/nodes/node/#manual-node-administration"
                                type: boolean
                            type: object
                        type: object
                      providerID:
                        description: The provider's name for the machine. The provider sets it.
                        type: string
                    type: object
                type: object
            type: object
          status:
            properties:
              autoPreserveFailedMachineCount:
                format: int32
                type: integer
              availableReplicas:
                description: Machines that are Running or Available.
                format: int32
                type: integer
              failedMachines:
                items:
                  description: A machine whose last operation failed.
                  properties:
                    lastOperation:
                      description: What the provider last did to a machine, and how that went.
                      properties:
                        description:
                          type: string
                        errorCode:
                          type: string
                        lastUpdateTime:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON.  Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          type: string
                        state:
                          description: Processing, Successful or Failed.
                          type: string
                        type:
                          description: Create, Update, HealthCheck, Delete and the like.
                          type: string
                      type: object
                    name:
                      type: string
                    ownerRef:
                      description: The name of its set.
                      type: string
                    providerID:
                      type: string
                  type: object
                type: array
              fullyLabeledReplicas:
                description: Machines that carry every label of the template.
                format: int32
                type: integer
              lastOperation:
                description: What the provider last did to a machine, and how that went.
                properties:
                  description:
                    type: string
                  errorCode:
                    type: string
                  lastUpdateTime:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  state:
                    description: Processing, Successful or Failed.
                    type: string
                  type:
                    description: Create, Update, HealthCheck, Delete and the like.
                    type: string
                type: object
              machineSetCondition:
                items:
                  description: One aspect of the state of a deployment or a set.
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
              preservedFailedReplicas:
                format: int32
                type: integer
              readyReplicas:
                description: Machines that are Running.
                format: int32
                type: integer
              replicas:
                description: All machines, those being deleted included.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.machine.sapcloud.io
spec:
  group: machine.sapcloud.io
  names:
    kind: Machine
    listKind: MachineList
    plural: machines
    shortNames:
    - mc
    singular: machine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.currentStatus.phase
      name: Status
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.labels.node
      name: Node
      priority: 0
      type: string
    - jsonPath: .spec.providerID
      name: ProviderID
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One machine, which a provider turns into a Node.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              class:
                description: Points to a MachineClass in the same namespace.
                properties:
                  apiGroup:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                type: object
              creationTimeout:
                description: How long the machine may take to join, such as 20m.
                type: string
              disableHealthTimeout:
                description: Never fails the machine for being unhealthy.
                type: boolean
              drainTimeout:
                description: How long a drain may take before the provider forces it.
                type: string
              healthTimeout:
                description: How long the node may be unhealthy before the machine has failed.
                type: string
              inPlaceUpdateTimeout:
                description: How long an in-place update may take.
                type: string
              machinePreserveTimeout:
                description: How long a preserved machine is kept.
                type: string
              maxEvictRetries:
                description: How often the provider tries to evict one pod.
                format: int32
                type: integer
              nodeConditions:
                description: >-
                  The node conditions, separated by commas, that make the machine unhealthy while
                  they are true.
                type: string
              nodeTemplate:
                description: Labels, annotations and taints that the provider puts on the Node.
                properties:
                  metadata:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: NodeSpec describes the attributes that a node is created with.
                    properties:
                      configSource:
                        description: "Deprecated: Previously used to specify the source of the node's configuration for the DynamicKubeletConfig feature. This feature is removed."
                        properties:
                          configMap:
                            description: ConfigMap is a reference to a Node's ConfigMap
                            properties:
                              kubeletConfigKey:
                                description: >-
                                  KubeletConfigKey declares which key of the referenced ConfigMap corresponds to
                                  the KubeletConfiguration structure This field is required in all cases.
                                type: string
                              name:
                                description: >-
                                  Name is the metadata.name of the referenced ConfigMap. This field is required
                                  in all cases.
                                type: string
                              namespace:
                                description: >-
                                  Namespace is the metadata.namespace of the referenced ConfigMap. This field is
                                  required in all cases.
                                type: string
                              resourceVersion:
                                description: >-
                                  ResourceVersion is the metadata.ResourceVersion of the referenced ConfigMap.
                                  This field is forbidden in Node.Spec, and required in Node.Status.
                                type: string
                              uid:
                                description: >-
                                  UID is the metadata.UID of the referenced ConfigMap. This field is forbidden in
                                  Node.Spec, and required in Node.Status.
                                type: string
                            required:
                            - kubeletConfigKey
                            - name
                            - namespace
                            type: object
                        type: object
                      externalID:
                        description: "Deprecated. Not all kubelets will set this field. Remove field after 1.13. see: https://issues.k8s.io/61966"
                        type: string
                      podCIDR:
                        description: PodCIDR represents the pod IP range assigned to the node.
                        type: string
                      podCIDRs:
                        description: >-
                          podCIDRs represents the IP ranges assigned to the node for usage by Pods on
                          that node. If this field is specified, the 0th entry must match the podCIDR field.
                          It may contain at most 1 value for each of IPv4 and IPv6.
                        items:
                          type: string
                        type: array
                      providerID:
                        description: "ID of the node assigned by the cloud provider in the format: <ProviderName>://<ProviderSpecificNodeID>"
                        type: string
                      taints:
                        description: If specified, the node's taints.
                        items:
                          description: >-
                            The node this Taint is attached to has the "effect" on any pod that does not
                            tolerate the Taint.
                          properties:
                            effect:
                              description: >-
                                Required. The effect of the taint on pods that do not tolerate the taint. Valid
                                effects are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: Required. The taint key to be applied to a node.
                              type: string
                            timeAdded:
                              description: TimeAdded represents the time at which the taint was added.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                      unschedulable:
                        description: "Unschedulable controls node schedulability of new pods. By default, node is schedulable. More info: https://kubernetes.io/docs/concepts/nodes/node/#manual-node-administration"
                        type: boolean
                    type: object
                type: object
              providerID:
                description: The provider's name for the machine. The provider sets it.
                type: string
            type: object
          status:
            properties:
              addresses:
                items:
                  description: NodeAddress contains information for the node's address.
                  properties:
                    address:
                      description: The node address.
                      type: string
                    type:
                      description: Node address type, one of Hostname, ExternalIP or InternalIP.
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
              conditions:
                description: A copy of the Node's conditions.
                items:
                  description: NodeCondition contains condition information for a node.
                  properties:
                    lastHeartbeatTime:
                      description: Last time we got an update on a given condition.
                      format: date-time
                      type: string
                    lastTransitionTime:
                      description: Last time the condition transit from one status to another.
                      format: date-time
                      type: string
                    message:
                      description: Human readable message indicating details about last transition.
                      type: string
                    reason:
                      description: (brief) reason for the condition's last transition.
                      type: string
                    status:
                      description: Status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: Type of node condition.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              currentStatus:
                properties:
                  lastUpdateTime:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  phase:
                    type: string
                  preserveExpiryTime:
                    description: When a preserved machine stops being preserved.
                    format: date-time
                    type: string
                  timeoutActive:
                    type: boolean
                type: object
              lastKnownState:
                description: The provider's own notes on the machine.
                type: string
              lastOperation:
                description: What the provider last did to a machine, and how that went.
                properties:
                  description:
                    type: string
                  errorCode:
                    type: string
                  lastUpdateTime:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  state:
                    description: Processing, Successful or Failed.
                    type: string
                  type:
                    description: Create, Update, HealthCheck, Delete and the like.
                    type: string
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.landfall.dev
spec:
  group: landfall.dev
  names:
    kind: RolloutPolicy
    listKind: RolloutPolicyList
    plural: rolloutpolicies
    shortNames:
    - rop
    singular: rolloutpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.selector
      name: Selector
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Rules for the rollouts of the MachineDeployments in its namespace.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A field that is left out is inherited.
            properties:
              canarySize:
                description: How many machines are replaced before the soak time. It rounds up.
                minimum: 0
                pattern: ^[0-9]{1,4}%$
                x-kubernetes-int-or-string: true
              drain:
                description: "For the built-in providers: false updates a node in place with its pods still on it."
                type: boolean
              drainTimeout:
                description: "For the built-in providers: when a drain passes disruption budgets. A machine's own value wins."
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              failureBudget:
                description: >-
                  How many new machines may fail before the rollout has. By default 10%, and at
                  least 3.
                minimum: 0
                pattern: ^[0-9]{1,4}%$
                x-kubernetes-int-or-string: true
              forceAfter:
                description: >-
                  How long every machine of an old set must be broken before those with a node
                  are replaced at once.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              gateTimeout:
                description: >-
                  How long a rollout waits for pods or node conditions on its new nodes before it
                  has failed.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              maxPoolsDraining:
                description: >-
                  How many of the pools that get this field from this policy may be draining at
                  once.
                format: int32
                minimum: 1
                type: integer
              maxSurge:
                description: A count, or a percentage that rounds up. A deployment's own value wins.
                minimum: 0
                pattern: ^[0-9]{1,4}%$
                x-kubernetes-int-or-string: true
              maxUnavailable:
                description: A count, or a percentage that rounds down. A deployment's own value wins.
                minimum: 0
                pattern: ^[0-9]{1,4}%$
                x-kubernetes-int-or-string: true
              moveAhead:
                description: Evict pods from the next machines while their replacements boot.
                type: boolean
              nodeConditions:
                description: |-
                  What must hold on a new node for it to count as available. By default, that none of the machine's
                  own nodeConditions is raised.
                items:
                  properties:
                    status:
                      description: A condition that a node does not report counts as False.
                      enum:
                      - "True"
                      - "False"
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              onFailure:
                description: What a rollout does when it has failed.
                enum:
                - Halt
                - Rollback
                type: string
              order:
                description: >-
                  Pools with a lower number finish first. Control-plane and etcd pools go before
                  all others.
                format: int32
                type: integer
              replaceFirst:
                description: Have a second pod ready before evicting the only replica of a Deployment.
                type: boolean
              rolling:
                description: False skips the pool. It still scales and heals, and is reported as outdated.
                type: boolean
              selector:
                description: |-
                  The deployments that it is for, by their own labels and their template's. A policy with no selector
                  is the default for its namespace, and one with a selector overrides that field by field.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              soakTime:
                description: How long the canaries must serve before the rollout goes on.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              steering:
                description: How pods are kept off old nodes.
                enum:
                - Prefer
                - Fence
                - "Off"
                type: string
              unreachableTimeout:
                description: "For the built-in providers: how long a deleted pod is waited for on an unreachable node."
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              volumeDetachTimeout:
                description: "For the built-in providers: how long volumes may take to detach."
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              windows:
                description: >-
                  If there are any, machines are retired only while one is open. Rollbacks run at
                  any time.
                items:
                  properties:
                    duration:
                      description: How long it stays open.
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    schedule:
                      description: "When it opens: minute, hour, day of the month, month and day of the week."
                      pattern: ^\s*([0-9A-Za-z*?,/#-]+\s+){4}[0-9A-Za-z*?,/#-]+\s*$
                      type: string
                    timeZone:
                      description: Such as Europe/Berlin. UTC if it is absent.
                      pattern: ^(UTC|[A-Z][A-Za-z]+(/[A-Za-z0-9_+-]+)+)$
                      type: string
                  required:
                  - schedule
                  - duration
                  type: object
                maxItems: 64
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
