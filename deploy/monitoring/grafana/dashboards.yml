apiVersion: 1
providers:
  - name: masthead
    type: file
    options: {path: /etc/masthead}
