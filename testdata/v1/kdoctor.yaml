version: 1
accept:
  - id: dns.resolver
    reason: this site has no DNS, and images are imported by hand
  - id: host.localhost
    subject: /etc/hosts
    reason: the resolver answers for localhost
  - id: sysctl
    reason: a script sets them at boot
