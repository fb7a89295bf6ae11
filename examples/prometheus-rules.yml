# Alert rules for a run with --serve, scraped as the job "musum".
groups:
  - name: musum
    rules:
      - alert: MusumDown
        expr: up{job="musum"} == 0
        for: 2m
        annotations:
          summary: musum is not running on {{ $labels.instance }}
      - alert: MusumDeadAir
        expr: musum_dead_air == 1
        for: 1m
        annotations:
          summary: The source is silent, or nothing is arriving
      - alert: MusumSoundChanged
        expr: increase(musum_alerts_total{kind="change"}[10m]) > 0
        annotations:
          summary: The sound has changed, perhaps to static or hum
      - alert: MusumFailing
        expr: increase(musum_errors_total[15m]) > 0
        annotations:
          summary: A file could not be written, or the alert command failed
