global:
  scrape_interval: 2s
  evaluation_interval: 2s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: masthead
    static_configs:
      - targets: ["127.0.0.1:9464"]
    # From another machine, with a watcher's folder from `masthead certs`:
    # scheme: https
    # tls_config: {ca_file: watcher/ca.crt, cert_file: watcher/tls.crt, key_file: watcher/tls.key, server_name: masthead}
