# Behind a cloud load balancer, with Gateway API. Install its CRDs first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../load-balancer]
components: [../../components/gateway-api]
