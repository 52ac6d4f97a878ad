version: 1
sandbox: {kind: local}
loop:
  verifier: {kind: command, command: [python3, .comet-git/verifier.py]}
