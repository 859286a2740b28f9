# plugin/release fills in the @WORDS@, and repeats the platform for each archive that it has built.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: kcp
spec:
  version: "v@VERSION@"
  shortDescription: Plan and apply kubeadm and Cluster API upgrades
  description: |
    Shows what an upgrade of a kubeadm or Cluster API cluster will do, and
    carries it out without losing anything: CoreDNS and its Corefile,
    control-plane rollouts, cert-manager, providers, and the changes of
    `kubeadm upgrade` that a cluster has missed.
  caveats: |
    For completion, put this link in a folder on your PATH:
      ln -s ~/.krew/store/kcp/v@VERSION@/kubectl_complete-kcp
    kcp.io ships an unrelated plugin that is also named kcp.
  platforms:
    - selector:
        matchLabels: {os: "@OS@", arch: "@ARCH@"}
      uri: "@URI@"
      sha256: "@SHA256@"
      bin: "kubectl-kcp@EXE@"
