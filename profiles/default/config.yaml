cores: 1
keep-going: true
rerun-incomplete: true
scheduler: greedy
# Outputs are named by a fingerprint of all that their job uses.
rerun-triggers: [mtime]
quiet: [host]
