# For Compose. Elsewhere, scrape each replica's port 9464 as the job "viterbi".
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: viterbi
    dns_sd_configs:
      - {names: [server, replica], type: A, port: 9464, refresh_interval: 10s}
