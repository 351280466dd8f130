suite: default
devices: [cpu]
scripts: [tune_twice.py]
imports: [old/blur.json]
