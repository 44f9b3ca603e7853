apiVersion: 1
providers:
  - name: intentd
    folder: intentd
    type: file
    options:
      path: /etc/grafana/dashboards
