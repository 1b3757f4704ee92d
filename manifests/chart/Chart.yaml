apiVersion: v2
name: tidegate
description: A Kubernetes Ingress controller and proxy that serves ingress-nginx Ingresses unchanged
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [ingress, ingress-nginx, proxy]
