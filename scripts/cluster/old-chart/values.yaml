controller:
  ingressClassResource: {enabled: true}
  config: {proxy-body-size: 1k}
  extraArgs: {default-ssl-certificate: ingress-nginx/wildcard}
  service:
    loadBalancerIP: 192.0.2.81
    loadBalancerSourceRanges: [192.0.2.1/32]
