apiVersion: v2
name: landfall
description: A Kubernetes controller that rolls pools of machines so that each pod moves once
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [machines, rollout, gardener]
annotations:
  artifacthub.io/license: Apache-2.0
