# Upgrades a kubeadm node that has its packages from pkgs.k8s.io, on Debian or Ubuntu. docs/hosts.md walks through it.
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineClass
metadata:
  name: kubeadm-v1-34-3
provider: hosts
providerSpec:
  version: v1.34.3
  job:
    template:
      spec:
        hostPID: true
        hostNetwork: true
        automountServiceAccountToken: false
        priorityClassName: system-node-critical
        containers:
          - name: upgrade
            image: busybox:1.37
            securityContext: {privileged: true, runAsUser: 0}
            # The script runs in the node's own file system. It is safe to run twice.
            command: [nsenter, -t, "1", -m, -u, --, /bin/sh, -euc]
            args:
              - |
                export DEBIAN_FRONTEND=noninteractive
                install() {
                  apt-get install --yes --allow-downgrades --allow-change-held-packages "$1=${VERSION#v}-*"
                  apt-mark hold "$1"
                }
                sed -i "s|/stable:/v[0-9.]*/|/stable:/${VERSION%.*}/|" /etc/apt/sources.list.d/kubernetes.list
                apt-get update
                install kubeadm

                # The first control-plane node upgrades the cluster, and every other node only itself.
                step=node
                if [ -f /etc/kubernetes/manifests/kube-apiserver.yaml ]; then
                  config=$(kubectl --kubeconfig=/etc/kubernetes/admin.conf -n kube-system get configmap kubeadm-config -o yaml)
                  echo "$config" | grep -qx " *kubernetesVersion: $VERSION" || step=apply
                fi
                if [ $step = apply ]; then kubeadm upgrade apply --yes "$VERSION"; else kubeadm upgrade node; fi

                install kubectl
                install kubelet
                systemctl daemon-reload
                systemctl restart kubelet
                echo "$NODE_NAME is on $VERSION."
