# The registrations trust a long-lived CA, so renewing the serving certificate leaves caBundle alone
# and there is no moment when the two disagree.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kcp-webhook-root
  namespace: kcp-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kcp-webhook-ca
  namespace: kcp-system
spec:
  isCA: true
  commonName: kcp-webhook CA
  secretName: kcp-webhook-ca
  duration: 87600h
  # With the same key and name, a renewed CA still vouches for the certificate being served.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: kcp-webhook-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kcp-webhook-ca
  namespace: kcp-system
spec:
  ca: {secretName: kcp-webhook-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kcp-webhook-serving
  namespace: kcp-system
spec:
  dnsNames: [kcp-webhook.kcp-system.svc]
  secretName: kcp-webhook-serving
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: kcp-webhook-ca}
