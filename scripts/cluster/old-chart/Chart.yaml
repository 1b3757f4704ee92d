# Stands in for ingress-nginx's chart. It has the objects, labels and values that a move touches.
apiVersion: v2
name: ingress-nginx
version: 4.11.3
appVersion: 1.11.3
