# Example Prometheus alerting rules. They assume a scrape job named kcp-webhook.
groups:
  - name: kcp-webhook
    rules:
      - alert: KcpWebhookDown
        expr: absent(up{job="kcp-webhook"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of kcp-webhook is up, so edits to CoreDNS are not checked.
      - alert: KcpWebhookCertificateExpiring
        expr: kcp_webhook_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The serving certificate has under 14 days left. The webhook's log says why it is not renewed.
      - alert: KcpWebhookCannotReadCluster
        expr: kcp_webhook_api_server_reachable == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook cannot reach the API server, so it denies no Corefile edit.
      - alert: KcpWebhookAdmitsUnchecked
        expr: increase(kcp_webhook_reviews_total{code=~"review-not-checked|coredns-not-checked"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The webhook admitted a write that it could not judge in full. Its log says why.
      - alert: KcpWebhookRefusesRequests
        expr: increase(kcp_webhook_refused_requests_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The webhook did not read a request, because it was too large, too slow or one too many.
      # The API server's own counter, from Kubernetes 1.24. It needs the API servers to be scraped.
      # A series starts at its first event, which `increase()` does not see: hence the second half.
      - alert: KcpWebhookSkipped
        expr: >-
          increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]kubectl-kcp"}[15m]) > 0
          or (apiserver_admission_webhook_fail_open_count{name=~".+[.]kubectl-kcp"}
          unless apiserver_admission_webhook_fail_open_count{name=~".+[.]kubectl-kcp"} offset 15m)
        labels: {severity: warning}
        annotations:
          summary: An API server stored a write unchecked, because the webhook failed or did not answer in time.
      - alert: KcpWebhookKeepsDenying
        expr: sum by (code) (increase(kcp_webhook_reviews_total{verdict="denied"}[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Something keeps retrying an edit that would break cluster DNS. The webhook's log names the user.
      - alert: KcpWebhookSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(kcp_webhook_review_duration_seconds_bucket[15m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reviews come close to the 2 second timeout, after which the API server skips the webhook.
