cores: 1
keep-going: true
rerun-incomplete: true
scheduler: greedy
# kernelsweep locks results/ itself, in a way that ends with a killed run.
nolock: true
# It also decides which jobs are up to date, and says so through their receipts.
rerun-triggers: [mtime]
quiet: [host]
