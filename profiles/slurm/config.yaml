# docs/cluster.md explains how to use this. profiles/default applies as well.
executor: slurm
jobs: 16
latency-wait: 60
# For tables and report. Jobs on a device declare their own.
default-resources:
  mem_mb: 8000
  runtime: 10
groups:
  tables_job: report
  report_job: report
