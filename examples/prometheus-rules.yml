# Alert rules for `musum watch --serve`, scraped as the job "musum".
# They hold for `musum summarize --serve` too, where there is no station label.
groups:
  - name: musum
    rules:
      - alert: MusumDown
        expr: up{job="musum"} == 0
        for: 2m
        annotations:
          summary: musum is not running on {{ $labels.instance }}
      - alert: MusumSourceDown
        expr: musum_source_up == 0
        for: 1m
        annotations:
          summary: "{{ or $labels.station $labels.instance }} is down"
      - alert: MusumDeadAir
        expr: musum_dead_air == 1 unless musum_source_up == 0
        for: 1m
        annotations:
          summary: "{{ or $labels.station $labels.instance }} is connected, but silent"
      - alert: MusumStuck
        expr: musum_stuck == 1
        annotations:
          summary: "{{ or $labels.station $labels.instance }} is stuck in a loop"
      - alert: MusumChannel
        expr: musum_channel == 1
        annotations:
          summary: "{{ or $labels.station $labels.instance }} has a silent or reversed channel"
      - alert: MusumClipping
        expr: musum_clipping == 1
        annotations:
          summary: "{{ or $labels.station $labels.instance }} is clipping"
      - alert: MusumSoundChanged
        expr: increase(musum_alerts_total{kind="change"}[10m]) > 0
        annotations:
          summary: "The sound of {{ or $labels.station $labels.instance }} has changed, perhaps to static or hum"
      - alert: MusumLosingAudio
        expr: increase(musum_gap_seconds_total[1h]) > 180
        annotations:
          summary: "{{ or $labels.station $labels.instance }} has missed over three minutes of the last hour"
      - alert: MusumFailing
        expr: increase(musum_errors_total[15m]) > 0
        annotations:
          summary: "A file or an alert of {{ or $labels.station $labels.instance }} could not be delivered"
