version: 1
sandbox: {kind: local}
